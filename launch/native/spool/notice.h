/* Short messages to the wrapper, which launch/spool/notices.py reads. */
#pragma once

/* Leaves `text` in the spool under `topic`, unless a process of this rank has done so before. */
int notice_leave(const char *directory, const char *topic, const char *text);

/* Has the user told, once for the job, why recording has stopped. */
void notice_stopped(const char *directory, const char *why);
