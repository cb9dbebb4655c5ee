#!/bin/bash
# Shows that check.sh can fail, by giving it small trees that each break one rule.
set -euo pipefail
check=$(cd "$(dirname "$0")" && pwd)/check.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p ane_train/{base,compiler,devices} datasets models optim cli examples include
printf 'typedef struct {\n    int begin, end;\n} ane_range;\n' >ane_train/base/range.h
echo '#include "ane_train/base/range.h"' >ane_train/compiler/good.c
"$check" .

# refused FILE LINE MESSAGE: with a file that holds this line, the check fails with this message.
refused() {
    echo "$2" >"$1"
    if "$check" . >said || ! grep -qF "$3" said; then
        echo "$1 with \"$2\" did not give \"$3\"" && exit 1
    fi
    rm "$1"
}

refused ane_train/compiler/bad.c '#include "ane_train/devices/device.h"' 'may not include'
refused ane_train/base/bad.c '#include "ane_train/compiler/rung.h"' 'may not include'
refused ane_train/base/bad.c '#include "ane_train/base/../cpu/cpu.h"' 'may not include'
refused datasets/bad.h '#include <models/model.h>' 'may not include'
refused cli/bad.c '#include "optim/optimizer.h"' 'may not include'
refused models/bad.h 'typedef int ane_range;' 'ane_range is also defined'
refused models/bad.h 'typedef enum { A, B } ane_range;' 'ane_range is also defined'
refused models/bad.h 'typedef void (*ane_range)(int x);' 'ane_range is also defined'
refused models/bad.h $'typedef struct {\n    int start;\n} ane_range;' 'ane_range is also defined'
