// Part of <ane_train.h>: what device this machine has, and whether it works.
#pragma once
