// architecture: sm_90

#include "dependent.h"
