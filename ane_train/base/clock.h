#pragma once

// Monotonic, from an arbitrary start.
double ane_seconds(void);
void ane_sleep(double seconds);
