/* A driver library that does what the files in $STEERED_NVML say. `tests/gpus.py` writes them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { INVALID = 2, INSUFFICIENT_SIZE = 7, NOT_LOADED = 9, TIMEOUT = 10, LOST = 15 };

struct gpu { long card; int lost, percent; unsigned long long ecc; };
struct process { unsigned pid; unsigned long long memory; unsigned instances[2]; };
struct event { void *device; unsigned long long type, data; unsigned instances[2]; };

static int users, heard;

static FILE *in(const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("STEERED_NVML"), name);
    return fopen(path, mode);
}

/* By its place in the list, or by its card's number. */
static int find(int index, void *device, struct gpu *gpu) {
    FILE *file = in("gpus", "r");
    int found = 0;
    for (int at = 0; !found && fscanf(file, "%ld %d %d %llu", &gpu->card, &gpu->lost, &gpu->percent, &gpu->ecc) == 4; at++)
        found = device ? gpu->card == (long)device - 1 : at == index;
    fclose(file);
    return !found ? (device ? LOST : INVALID) : gpu->lost ? LOST : 0;
}

static int count_users(int change) {
    FILE *file = in("users", "w");
    fprintf(file, "%d", __sync_add_and_fetch(&users, change));
    return fclose(file);
}

int nvmlInitWithFlags(unsigned flags) {
    FILE *file = in("unloaded", "r");
    return file ? fclose(file) + NOT_LOADED : count_users(1);
}

int nvmlShutdown(void) { return count_users(-1); }

int nvmlDeviceGetCount_v2(unsigned *count) {
    struct gpu gpu;
    for (FILE *file; (file = in("stuck", "r")); usleep(20000)) fclose(file);
    for (*count = 0; find(*count, 0, &gpu) != INVALID;) ++*count;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) {
    struct gpu gpu;
    int status = find(index, 0, &gpu);
    *device = (void *)(gpu.card + 1);
    return status;
}

int nvmlDeviceGetName(void *device, char *name, unsigned size) { snprintf(name, size, "NVIDIA A100"); return 0; }
int nvmlDeviceGetUUID(void *device, char *uuid, unsigned size) { snprintf(uuid, size, "GPU-%ld", (long)device - 1); return 0; }

int nvmlDeviceGetMemoryInfo(void *device, unsigned long long *memory) {
    struct gpu gpu;
    memory[0] = memory[1] = 40ULL << 30;
    return find(0, device, &gpu);
}

int nvmlDeviceGetUtilizationRates(void *device, unsigned *rates) {
    struct gpu gpu;
    int status = find(0, device, &gpu);
    rates[0] = rates[1] = gpu.percent;
    return status;
}

int nvmlDeviceGetTotalEccErrors(void *device, int type, int counter, unsigned long long *count) {
    struct gpu gpu;
    int status = find(0, device, &gpu);
    *count = type == 1 && counter == 0 ? gpu.ecc : 99; /* only uncorrected and volatile ones may count */
    return status;
}

static int list(char wanted, void *device, unsigned *count, struct process *found) {
    FILE *file = in("processes", "r");
    unsigned room = *count, pid;
    unsigned long long memory;
    long card;
    char kinds[8];
    for (*count = 0; fscanf(file, "%ld %7s %u %llu", &card, kinds, &pid, &memory) == 4;)
        if (card == (long)device - 1 && strchr(kinds, wanted) && ++*count <= room)
            found[*count - 1] = (struct process){pid, memory};
    fclose(file);
    return *count > room ? INSUFFICIENT_SIZE : 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, void *found) { return list('C', device, count, found); }
int nvmlDeviceGetGraphicsRunningProcesses_v3(void *device, unsigned *count, void *found) { return list('G', device, count, found); }
int nvmlDeviceGetMPSComputeRunningProcesses_v3(void *device, unsigned *count, void *found) { return list('M', device, count, found); }

/* As with the real one, a set hears only what happens after it was made. The set is the open file. */
int nvmlEventSetCreate(FILE **set) { return fseek(*set = in("xids", "r"), 0, SEEK_END); }
int nvmlEventSetFree(FILE *set) { heard = 0; return fclose(set); }
int nvmlDeviceRegisterEvents(void *device, unsigned long long types, FILE *set) { heard |= (types == 8) << (long)device; return 0; }

int nvmlEventSetWait_v2(FILE *set, struct event *event, unsigned timeout) {
    long card;
    clearerr(set);
    while (fscanf(set, "%ld %llu", &card, &event->data) == 2)
        if (heard & 2 << card) {
            event->device = (void *)(card + 1);
            event->type = 8;
            return 0;
        }
    return TIMEOUT;
}
