#pragma once

#include "keeper/monitor/vmm/driver.h"

extern const struct vmm_driver firecracker_driver;
