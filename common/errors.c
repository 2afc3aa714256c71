#include "common/errors.h"

#include <string.h>

const char *error_text(int err)
{
    switch (-err) {
    case ECATALOG:
        return "the catalog is damaged";
    case ESTUCK:
        return "the catalog is damaged, and takes no more changes";
    case ELAPSED:
        return "the catalog went back in time";
    case EDAMAGE:
        return "the file differs from its record";
    case EEDITED:
        return "the file was edited outside the mount";
    case ECHANGED:
        return "it changed while it was being read";
    case EUNMATCHED:
        return "the hard links of this copy are not matched yet";
    case EOWNED:
        return "another process has the volume";
    case EVANISHED:
        return "the volume has vanished; is its disk still mounted?";
    case EMOVING:
        return "it is being copied to another disk of the pool; try again when that has ended";
    case EUNSTORED:
        return "its parity cannot be stored";
    case EIGNORED:
        return "the volume's rules ignore it; crcfs-ctl rules shows them";
    case EINHERITED:
        return "its sums may be those of a file that it replaced, and are withheld until the "
               "volume's owner has checked it";
    default:
        return strerror(-err);
    }
}
