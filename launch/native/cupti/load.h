/* Finds and loads CUPTI. */
#pragma once

#include <stdbool.h>

#include "cupti/abi.h"

#define DECLARE_FUNCTION(name, ...) int (*name)(__VA_ARGS__);
extern struct cupti {
    CUPTI_FUNCTIONS(DECLARE_FUNCTION)
    CUPTI_OPTIONAL_FUNCTIONS(DECLARE_FUNCTION)
    const char *path;
    uint32_t version;
} cupti;
#undef DECLARE_FUNCTION

/* How every note begins that explains a trace without GPU lanes. */
#define NOT_RECORDED "GPU work was not recorded: "

/* Fills `cupti`, or says in a note why it cannot. */
bool cupti_load(void);
