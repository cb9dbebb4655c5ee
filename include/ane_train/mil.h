// Part of <ane_train.h>: checking and running MIL of your own.
#pragma once
