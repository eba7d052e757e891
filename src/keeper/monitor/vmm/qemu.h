#pragma once

#include "keeper/monitor/vmm/driver.h"

extern const struct vmm_driver qemu_driver;
