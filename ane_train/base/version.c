#include <ane_train.h>

#define DOTTED_(major, minor, patch) #major "." #minor "." #patch
#define DOTTED(major, minor, patch) DOTTED_(major, minor, patch)

const char *ane_version(void) {
    return DOTTED(ANE_VERSION_MAJOR, ANE_VERSION_MINOR, ANE_VERSION_PATCH);
}
