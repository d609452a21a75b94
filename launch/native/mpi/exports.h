/* We export every MPI function, but a program must not find one that its own MPI lacks: mpi4py
 * tests for MPI_Send_c and other MPI 4 functions by address, and calls them if they are there. */
#pragma once

/* Withdraws those exports, from objects already loaded and from all that are loaded later. */
void withdraw_unbacked_exports(void);
