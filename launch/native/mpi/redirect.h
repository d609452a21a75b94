/* Preloading does not catch a call that is looked up in the MPI library itself: by dlsym on its
 * handle, as Julia and ctypes do, or from an object loaded with RTLD_DEEPBIND. So that library's
 * own symbols are made to point to our wrappers. */
#pragma once

/* Once MPI is loaded. Only the first call acts. */
void redirect_library_symbols(void);

/* The MPI function for which a redirected symbol stands, or NULL. */
void *redirected_from(const void *wrapper);
