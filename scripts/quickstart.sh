#!/bin/bash
# Installs what is missing, builds build/ane-train, and trains on the built-in digits.
set -euo pipefail
case $#:${1:-} in
    0:) ;;
    1:-h | 1:--help) sed -n '2s/^# //p' "$0" && exit ;;
    *) echo "usage: scripts/quickstart.sh" >&2 && exit 2 ;;
esac
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib/setup.sh
. scripts/lib/setup.sh

show() {
    echo "\$ $*"
    "$@"
}

install_packages "" ""

say "Building"
cmake -S . -B build --log-level=WARNING
cmake --build build

# A run is never overwritten, so each quick start gets a folder of its own.
run=runs/quickstart number=1
while [ -e $run ]; do
    number=$((number + 1))
    run=runs/quickstart-$number
done

say "Training on the built-in digits, on the backend that auto chooses"
show build/ane-train train --epochs 10 --out $run

say "A few steps as MIL on the simulator, with the weights baked in and recompiled each time"
show build/ane-train train --backend sim --weights baked --steps 3 --verbose

say "The MIL of one training step"
show build/ane-train mil emit --out $run/mil

say "Done. Next:"
cat <<NEXT
  look at $run/report.html in a browser
  build/ane-train predict $run PICTURE --show
  build/ane-train data fetch mnist && build/ane-train train --data mnist
  build/ane-train doctor
NEXT
