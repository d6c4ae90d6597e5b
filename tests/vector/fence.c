// QEMU plugin: stops the board at any access to a byte that the guest has fenced off.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The guest "writes" to one of these files, with (address, bytes, step, count) for that many runs of bytes.
enum { READ_AND_WRITE = 110, READ, NOTHING };
enum { WRITE = 13 };  // the system call

// Debian ships no qemu-plugin.h. These are as in version 1 of the plugin interface (QEMU 7.2).
size_t qemu_plugin_tb_n_insns(const void *tb);
void *qemu_plugin_tb_get_insn(const void *tb, size_t index);
const uint8_t *qemu_plugin_insn_data(const void *insn);
unsigned qemu_plugin_mem_size_shift(uint32_t info);
bool qemu_plugin_mem_is_store(uint32_t info);
void qemu_plugin_register_vcpu_mem_cb(void *insn, void (*cb)(unsigned, uint32_t, uint64_t, void *), int flags, int rw, void *data);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*cb)(uint64_t, void *));
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, void (*cb)(uint64_t, unsigned, int64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t));
int qemu_plugin_version = 1;

static uint8_t fences[1 << 20];  // for the bytes from `first` on, which is the first address that the guest names
static uint64_t first;

static void on_access(unsigned cpu, uint32_t info, uint64_t address, void *data) {
    if (address - first >= sizeof fences - 8) return;
    bool store = qemu_plugin_mem_is_store(info);
    for (int i = 0; i < 1 << qemu_plugin_mem_size_shift(info); i++) {
        if (fences[address - first + i] + READ_AND_WRITE >= (store ? READ : NOTHING)) {
            fprintf(stderr, "a %s crossed a fence, at byte %d\n", store ? "write" : "read", (int)(address - first + i));
            _Exit(1);
        }
    }
}

static void on_translate(uint64_t id, void *tb) {
    for (size_t i = 0; i < qemu_plugin_tb_n_insns(tb); i++) {
        void *insn = qemu_plugin_tb_get_insn(tb, i);
        int group = *qemu_plugin_insn_data(insn) & 15;
        // Only integer loads and stores, by which the board also does the vector ones.
        if (group == 2 || group == 8 || group == 9) qemu_plugin_register_vcpu_mem_cb(insn, on_access, 0, 3, 0);
    }
}

static void on_syscall(uint64_t id, unsigned cpu, int64_t number, uint64_t file, uint64_t address, uint64_t bytes, uint64_t step, uint64_t count) {
    if (number != WRITE || file < READ_AND_WRITE || file > NOTHING) return;
    if (!first) first = address;
    for (; count--; address += step) memset(fences + (address - first), file - READ_AND_WRITE, bytes);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
    qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
    return 0;
}
