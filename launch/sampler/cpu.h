/* Tells running from blocked and descheduled, by the scheduler's counters in /proc. */
#pragma once

#include "thread.h"

/* False if the thread has ended, or the kernel keeps no such counters. */
bool cpu_start(pid_t pid, struct thread *thread, int64_t now_ns);
/* Accounts for the time since the last reading. The sampler itself has run for `own_ns` of it. */
void cpu_update(pid_t pid, struct thread *thread, int64_t now_ns, int64_t own_ns);
void cpu_stop(struct thread *thread);
