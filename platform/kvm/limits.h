/* What the KVM platform and its part of the sentry's filter agree on. */
#pragma once

#include <signal.h>

#define VCPUS_MAX 256 /* a power of two */
#define KICK_SIGNAL SIGURG
