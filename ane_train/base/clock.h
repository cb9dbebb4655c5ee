#pragma once

// Gives seconds on a monotonic clock, from an arbitrary start.
double ane_seconds(void);
void ane_sleep(double seconds);
