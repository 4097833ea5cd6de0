/* A stand-in for libdcmi.so. Each figure is a text file $DCMI_STANDIN/CARD/NAME, with ".CHIP" after a chip's.
 * A missing file is NOT_SUPPORTED, and "!N" in a file is error N. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, INVALID_PARAMETER = -8001, NOT_SUPPORTED = -8255, AI_CORE = 2, NONE = -1 };
struct chip_info { char type[32], name[32], version[32]; unsigned cores; };
struct process { int pid; unsigned long memory_bytes; };

static __thread char text[4096];

static int load(int card, int chip, const char *name) {
    char path[4096];
    int at = snprintf(path, sizeof path, "%s/", getenv("DCMI_STANDIN"));
    if (card != NONE) at += sprintf(path + at, "%d/", card);
    at += sprintf(path + at, "%s", name);
    if (chip != NONE) sprintf(path + at, ".%d", chip);
    FILE *file = fopen(path, "r");
    if (!file) return NOT_SUPPORTED;
    text[fread(text, 1, sizeof text - 1, file)] = 0;
    fclose(file);
    return text[0] == '!' ? atoi(text + 1) : OK;
}

static int number(int card, int chip, const char *name, int *out) {
    int error = load(card, chip, name);
    if (!error) *out = atoi(text);
    return error;
}

int dcmi_init(void) { return load(NONE, NONE, "cards"); }
int dcmi_get_device_num_in_card(int card, int *out) { return number(card, NONE, "chips", out); }
int dcmi_mcu_get_power_info(int card, int *out) { return number(card, NONE, "mcu_tenths", out); }
int dcmi_get_device_power_info(int card, int chip, int *out) { return number(card, chip, "tenths", out); }

int dcmi_get_device_utilization_rate(int card, int chip, int kind, int *out) {
    return kind == AI_CORE ? number(card, chip, "percent", out) : INVALID_PARAMETER;
}

int dcmi_get_device_chip_info(int card, int chip, struct chip_info *out) {
    int error = load(card, NONE, "name");
    strcpy(out->type, "Ascend");
    sscanf(text, "%31s", out->name);
    return error;
}

int dcmi_get_card_list(int *count, int *cards, int room) {
    int error = load(NONE, NONE, "cards"), used;
    *count = 0;
    for (char *at = text; !error && *count < room && sscanf(at, "%d%n", cards + *count, &used) == 1; at += used) ++*count;
    return error;
}

/* Lines of "PID BYTES". */
int dcmi_get_device_resource_info(int card, int chip, struct process *out, int *count) {
    int error = load(card, chip, "processes"), used;
    *count = 0;
    for (char *at = text; !error && sscanf(at, "%d %lu%n", &out->pid, &out->memory_bytes, &used) == 2; at += used)
        ++*count, ++out;
    return error;
}
