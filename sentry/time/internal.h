/* The kinds of timer, as the system calls use them. */
#pragma once

#include "sentry/abi/time.h"

/* process.c */

/* `which` is one of ITIMER_*. Returns the setting that it had. */
struct timer_setting interval_timer_set(struct process *process, int which, struct timer_setting setting);
/* The entry of the timer that sends such a signal, or NULL. */
struct queued_signal *timer_entry_for(struct process *process, const struct abi_siginfo *info);

/* posix.c */

struct posix_timer;

/* `event` is NULL for the default one. Returns the new timer's id. */
MUST_USE int posix_timer_create(struct task *t, const struct guest_clock *clock, const struct abi_sigevent *event);
struct posix_timer *posix_timer_find(const struct process *process, int32_t id);
void posix_timer_delete(struct posix_timer *timer);
void posix_timer_set(struct posix_timer *timer, struct timer_setting setting, bool absolute);
struct timer_setting posix_timer_get(const struct posix_timer *timer);
/* As it was when the timer's signal was last taken. */
int32_t posix_timer_overrun(const struct posix_timer *timer);
/* NULL for NULL. */
struct queued_signal *posix_timer_entry(struct posix_timer *timer);
struct record;
void save_posix_timers(const struct process *process);
void load_posix_timers(const struct record *record, struct process *process);

/* timerfd.c */

struct timerfd;

MUST_USE struct file *timerfd_new(int32_t clock_id, const struct guest_clock *clock, uint32_t flags);
/* NULL for any other kind of file. */
struct timerfd *timerfd_of(const struct file *file);
void timerfd_set(struct timerfd *timerfd, struct timer_setting setting, uint32_t flags);
struct timer_setting timerfd_get(const struct timerfd *timerfd);
