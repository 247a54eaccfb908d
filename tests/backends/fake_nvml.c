/* A driver library with three GPUs, of which the second has fallen off the bus. */
#include <stdio.h>

int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 3; return 0; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) {
    *device = (void *)(1L + index);
    return index == 1 ? 15 /* NVML_ERROR_GPU_IS_LOST */ : 0;
}

int nvmlDeviceGetName(void *device, char *name, unsigned size) { snprintf(name, size, "NVIDIA A100"); return 0; }

int nvmlDeviceGetUUID(void *device, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-%ld000-aaaa", (long)device - 1);
    return 0;
}

/* The first is busy, and the last is idle. */
int nvmlDeviceGetUtilizationRates(void *device, unsigned *rates) {
    rates[0] = rates[1] = (long)device == 1 ? 80 : 0;
    return 0;
}

struct memory { unsigned version; unsigned long long total, reserved, free, used; };

int nvmlDeviceGetMemoryInfo_v2(void *device, struct memory *memory) {
    memory->total = 40ULL << 30;
    memory->used = (long)device == 1 ? 30ULL << 30 : 0;
    return 0;
}
