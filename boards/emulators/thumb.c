// A Node.js addon that runs the Pico's common instructions, with rp2040js's results and cycles but many times as fast.
// It stops before anything else: a peripheral, a fault, an exception or a rare instruction. thumb.mjs drives it.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { SP = 13, LR, PC, APSR, PRIMASK, PENDING, DIVIDEND, DIVISOR, QUOTIENT, REMAINDER, DIVIDER_STATUS, WORDS_OF_A_CORE };
enum { ROM_BYTES = 16 << 10, FLASH = 0x10000000, FLASH_BYTES = 16 << 20, SRAM = 0x20000000, SRAM_BYTES = 264 << 10 };
#define CPUID 0xd0000000
#define DIVIDER 0xd0000060
#define SPINLOCKS 0xd0000100
#define INLINE static inline __attribute__((always_inline))

// What thumb.mjs shares. Times are in cycles, and `due` is when a core's next instruction starts.
static struct { double due[2], now, limit, stalled, spinlocks, flash_miss, traps[2]; } *shared;
static uint32_t *registers, *cache_lines;
static uint8_t *rom, *sram, *flash;

typedef struct { uint32_t r[WORDS_OF_A_CORE], number; bool n, z, c, v; } Core;
static uint32_t stalled, spinlocks, flash_miss, traps[2];

// The flash cache, as in pico.mjs.
static void touch_flash(uint32_t address) {
    uint32_t line = address >> 3, *set = cache_lines + (line & 1023) * 2;
    if (set[0] == line) return;
    if (set[1] != line) stalled += flash_miss;
    set[1] = set[0];
    set[0] = line;
}

// Each of these gives `count` aligned items of `size` bytes, or NULL if they are not all in plain memory.
INLINE uint8_t *writable(uint32_t address, uint32_t size, uint32_t count) {
    return address % size == 0 && address - SRAM <= SRAM_BYTES - size * count ? sram + (address - SRAM) : NULL;
}

INLINE uint8_t *readable(uint32_t address, uint32_t size, uint32_t count) {
    if (address >= SRAM || address % size) return writable(address, size, count);
    if (address - FLASH > FLASH_BYTES - size * count) return address <= ROM_BYTES - size * count ? rom + address : NULL;
    for (uint32_t i = 0; flash_miss && i < count; i++) touch_flash(address + size * i);
    return flash + (address - FLASH);
}

INLINE uint32_t flags(Core *core, uint32_t result) {
    core->n = result >> 31, core->z = !result;
    return result;
}

INLINE uint32_t add(Core *core, uint32_t a, uint32_t b, bool carry) {
    uint64_t sum = (uint64_t)a + b + carry;
    core->c = sum >> 32, core->v = ((a ^ sum) & (b ^ sum)) >> 31 & 1;
    return flags(core, sum);
}

INLINE uint32_t left(Core *core, uint32_t x, uint32_t by) {
    uint64_t wide = by > 32 ? 0 : (uint64_t)x << by;
    if (by) core->c = wide >> 32 & 1;
    return flags(core, wide);
}

INLINE uint32_t right(Core *core, int64_t x, uint32_t by) {  // x comes extended with zeros or with its sign
    if (by > 33) by = 33;
    if (by) core->c = x >> (by - 1) & 1;
    return flags(core, x >> by);
}

// From here on, each function gives an instruction's cycles, or 0 if it left the instruction undone.
static uint32_t spinlock(uint32_t address, uint32_t size) {
    return size == 4 && address % 4 == 0 && address - SPINLOCKS < 128 ? 1u << (address - SPINLOCKS) / 4 : 0;
}

// The register at this address of the divider, or 0. Its operands have a second pair of addresses, for signed numbers.
static int divider(uint32_t address, uint32_t size) {
    uint32_t word = (address - DIVIDER) / 4;
    return size == 4 && address % 4 == 0 && word < 7 ? DIVIDEND + (word < 2 ? word : word - 2) : 0;
}

// The firmware asks which core it is on and takes a spinlock in every allocation, and divides in every dict's lookup.
static int load_sio(Core *core, uint32_t *to, uint32_t address, uint32_t size) {
    uint32_t lock = spinlock(address, size), part = divider(address, size);
    if (!lock && !part && address != CPUID) return 0;
    *to = lock ? lock & ~spinlocks : part ? core->r[part] : core->number;
    spinlocks |= lock;
    if (part == QUOTIENT) core->r[DIVIDER_STATUS] &= ~2;
    return 1;
}

static int store_sio(uint32_t *r, uint32_t value, uint32_t address, uint32_t size) {
    uint32_t lock = spinlock(address, size), part = divider(address, size);
    if (lock) return spinlocks &= ~lock, 1;
    if (!part || part == DIVIDER_STATUS) return 0;
    r[part] = value, r[DIVIDER_STATUS] = 3;
    if (part > DIVISOR) return 1;
    int64_t a = r[DIVIDEND], b = r[DIVISOR];
    if (address >= DIVIDER + 8) a = (int32_t)a, b = (int32_t)b;
    r[QUOTIENT] = b ? a / b : a ? -1 : 1, r[REMAINDER] = b ? a % b : a;
    return 1;
}

INLINE int load(Core *core, uint32_t *to, uint32_t address, uint32_t size, bool is_signed) {
    uint8_t *from = readable(address, size, 1);
    if (!from) return load_sio(core, to, address, size);
    uint32_t value = 0, spare = 32 - 8 * size;
    memcpy(&value, from, size);
    *to = is_signed ? (uint32_t)((int32_t)(value << spare) >> spare) : value;
    return 2;
}

INLINE int store(uint32_t *r, uint32_t value, uint32_t address, uint32_t size) {
    uint8_t *to = writable(address, size, 1);
    return to ? memcpy(to, &value, size), 2 : store_sio(r, value, address, size);
}

INLINE int count(uint32_t list) {
    int registers = 0;
    for (; list; list &= list - 1) registers++;
    return registers;
}

// The registers of `list` to or from memory. `base` ends at `end`, unless it is among them.
INLINE int multiple(uint32_t *r, uint32_t list, uint8_t *memory, bool loads, int base, uint32_t end, int cycles) {
    if (!memory) return 0;
    if (!(list >> base & 1)) r[base] = end;
    for (; list; list &= list - 1, memory += 4) {
        loads ? memcpy(r + __builtin_ctz(list), memory, 4) : memcpy(memory, r + __builtin_ctz(list), 4);
    }
    return cycles;
}

INLINE int jump(uint32_t *next, uint32_t target, int cycles) { return *next = target, cycles; }

// Cases by an instruction's top ten bits, of which the lowest `free` may be anything.
#define OP(first, free) case (first) >> 6 ... ((first) >> 6) + (1 << (free)) - 1
#define ALU(index) case 0x100 + (index)
#define BRANCH(condition, taken) OP(0xd000 + ((condition) << 8), 2): return (taken) ? jump(next, *next + 2 + (int8_t)op * 2, 2) : 1
#define D r[op & 7]
#define N r[op >> 3 & 7]
#define M r[op >> 6 & 7]
#define T r[op >> 8 & 7]
#define IMM5 (op >> 6 & 31)
#define IMM8 (op & 255)

INLINE int execute(Core *core, uint32_t op, uint32_t *next) {
    uint32_t *r = core->r;
    switch (op >> 6) {
    OP(0x0000, 5): return D = left(core, N, IMM5), 1;
    OP(0x0800, 5): return D = right(core, N, IMM5 ?: 32), 1;
    OP(0x1000, 5): return D = right(core, (int32_t)N, IMM5 ?: 32), 1;
    OP(0x1800, 3): return D = add(core, N, M, 0), 1;
    OP(0x1a00, 3): return D = add(core, N, ~M, 1), 1;
    OP(0x1c00, 3): return D = add(core, N, op >> 6 & 7, 0), 1;
    OP(0x1e00, 3): return D = add(core, N, ~(op >> 6 & 7), 1), 1;
    OP(0x2000, 5): return T = flags(core, IMM8), 1;
    OP(0x2800, 5): return add(core, T, ~IMM8, 1), 1;
    OP(0x3000, 5): return T = add(core, T, IMM8, 0), 1;
    OP(0x3800, 5): return T = add(core, T, ~IMM8, 1), 1;
    ALU(0): return D = flags(core, D & N), 1;
    ALU(1): return D = flags(core, D ^ N), 1;
    ALU(2): return D = left(core, D, N & 255), 1;
    ALU(3): return D = right(core, D, N & 255), 1;
    ALU(4): return D = right(core, (int32_t)D, N & 255), 1;
    ALU(5): return D = add(core, D, N, core->c), 1;
    ALU(6): return D = add(core, D, ~N, core->c), 1;
    ALU(8): return flags(core, D & N), 1;
    ALU(9): return D = add(core, 0, ~N, 1), 1;
    ALU(10): return add(core, D, ~N, 1), 1;
    ALU(11): return add(core, D, N, 0), 1;
    ALU(12): return D = flags(core, D | N), 1;
    ALU(13): return D = flags(core, D * N), 1;
    ALU(14): return D = flags(core, D & ~N), 1;
    ALU(15): return D = flags(core, ~N), 1;
#define HIGH uint32_t d = (op >> 4 & 8) | (op & 7), m = op >> 3 & 15; if (m == PC) return 0
    OP(0x4400, 2): { HIGH; return d == PC ? jump(next, (*next + 2 + r[m]) & ~1, 2) : (r[d] = (r[d] + r[m]) & (d == SP ? ~3u : ~0u), 1); }
    OP(0x4500, 2): { HIGH; return d == PC ? 0 : (add(core, r[d], ~r[m], 1), 1); }
    OP(0x4600, 2): { HIGH; return d == PC ? jump(next, r[m] & ~1, 2) : (r[d] = r[m] & (d == SP ? ~3u : ~0u), 1); }
    OP(0x4700, 2): {  // bx and blx
        HIGH;
        if (d & 7 || r[m] >> 28 == 15) return 0;
        if (d) r[LR] = *next | 1;
        return jump(next, r[m] & ~1, 2);
    }
    OP(0x4800, 5): return load(core, &T, ((*next + 2) & ~3) + 4 * IMM8, 4, false);
    OP(0x5000, 3): return store(r, D, N + M, 4);
    OP(0x5200, 3): return store(r, D, N + M, 2);
    OP(0x5400, 3): return store(r, D, N + M, 1);
    OP(0x5600, 3): return load(core, &D, N + M, 1, true);
    OP(0x5800, 3): return load(core, &D, N + M, 4, false);
    OP(0x5a00, 3): return load(core, &D, N + M, 2, false);
    OP(0x5c00, 3): return load(core, &D, N + M, 1, false);
    OP(0x5e00, 3): return load(core, &D, N + M, 2, true);
    OP(0x6000, 5): return store(r, D, N + 4 * IMM5, 4);
    OP(0x6800, 5): return load(core, &D, N + 4 * IMM5, 4, false);
    OP(0x7000, 5): return store(r, D, N + IMM5, 1);
    OP(0x7800, 5): return load(core, &D, N + IMM5, 1, false);
    OP(0x8000, 5): return store(r, D, N + 2 * IMM5, 2);
    OP(0x8800, 5): return load(core, &D, N + 2 * IMM5, 2, false);
    OP(0x9000, 5): return store(r, T, r[SP] + 4 * IMM8, 4);
    OP(0x9800, 5): return load(core, &T, r[SP] + 4 * IMM8, 4, false);
    OP(0xa000, 5): return T = ((*next + 2) & ~3) + 4 * IMM8, 1;
    OP(0xa800, 5): return T = r[SP] + 4 * IMM8, 1;
    OP(0xb000, 1): return r[SP] += 4 * (op & 127), 1;
    OP(0xb080, 1): return r[SP] -= 4 * (op & 127), 1;
    OP(0xb200, 0): return D = (int16_t)N, 1;
    OP(0xb240, 0): return D = (int8_t)N, 1;
    OP(0xb280, 0): return D = (uint16_t)N, 1;
    OP(0xb2c0, 0): return D = (uint8_t)N, 1;
    OP(0xb640, 0): return op == 0xb672 ? r[PRIMASK] = 1 : 0;
    OP(0xba00, 0): return D = __builtin_bswap32(N), 1;
    OP(0xb400, 3): {  // push, for which rp2040js counts no cycle for lr
        uint32_t list = IMM8 | (op & 256) << (LR - 8), words = count(list), end = r[SP] - 4 * words;
        return multiple(r, list, writable(end, 4, words), false, SP, end, 1 + words - (op >> 8 & 1));
    }
    OP(0xbc00, 3): {  // pop
        uint32_t returns = op >> 8 & 1, words = count(IMM8) + returns, *stack = (uint32_t *)writable(r[SP], 4, words);
        if (!stack || (returns && stack[words - 1] >> 28 == 15)) return 0;
        if (returns) *next = stack[words - 1] & ~1;
        return multiple(r, IMM8, (uint8_t *)stack, true, SP, r[SP] + 4 * words, 1 + words + returns);
    }
    OP(0xc000, 5): { int n = count(IMM8); return multiple(r, IMM8, writable(T, 4, n), false, op >> 8 & 7, T + 4 * n, 1 + n); }
    OP(0xc800, 5): { int n = count(IMM8); return multiple(r, IMM8, readable(T, 4, n), true, op >> 8 & 7, T + 4 * n, 1 + n); }
    BRANCH(0, core->z); BRANCH(1, !core->z);
    BRANCH(2, core->c); BRANCH(3, !core->c);
    BRANCH(4, core->n); BRANCH(5, !core->n);
    BRANCH(6, core->v); BRANCH(7, !core->v);
    BRANCH(8, core->c && !core->z); BRANCH(9, !core->c || core->z);
    BRANCH(10, core->n == core->v); BRANCH(11, core->n != core->v);
    BRANCH(12, core->n == core->v && !core->z); BRANCH(13, core->n != core->v || core->z);
    OP(0xe000, 5): return jump(next, *next + 2 + ((int32_t)(op << 21) >> 20), 2);
    OP(0xf000, 5): {  // dmb, mrs and msr of PRIMASK, and bl
        uint16_t *second = (uint16_t *)readable(*next & ~1, 2, 1), low = second ? *second : 0;
        if (op == 0xf3bf && low >> 4 == 0x8f5) return jump(next, *next + 2, 3);
        if (op == 0xf3ef && (low & 0xf8ff) == 0x8010) return r[low >> 8 & 7] = r[PRIMASK], jump(next, *next + 2, 3);
        if (op >> 3 == 0xf380 >> 3 && low == 0x8810 && !r[PENDING]) return r[PRIMASK] = D & 1, jump(next, *next + 2, 3);
        if ((low & 0xd000) != 0xd000) return 0;
        uint32_t sign = op >> 10 & 1;
        uint32_t offset = -sign << 24 | (1 ^ sign ^ (low >> 13 & 1)) << 23 | (1 ^ sign ^ (low >> 11 & 1)) << 22;
        r[LR] = (*next + 2) | 1;
        return jump(next, *next + 2 + (offset | (op & 1023) << 12 | (low & 2047) << 1), 3);
    }
    default: return 0;
    }
}

// Whichever core is behind runs, until an instruction would start at `limit` or is left undone.
static void *run(void *env, void *call) {
    Core cores[2];
    int64_t due[2], now = shared->now, limit = shared->limit;
    for (int i = 0; i < 2; i++) {
        uint32_t *r = registers + WORDS_OF_A_CORE * i, apsr = r[APSR];
        cores[i] = (Core){ .number = i, .n = apsr >> 31, .z = apsr >> 30 & 1, .c = apsr >> 29 & 1, .v = apsr >> 28 & 1 };
        memcpy(cores[i].r, r, sizeof cores[i].r);
        due[i] = shared->due[i], traps[i] = shared->traps[i];
    }
    flash_miss = shared->flash_miss, spinlocks = shared->spinlocks, stalled = 0;
    for (int cycles = 1; cycles;) {
        int i = due[1] < due[0];
        Core *core = cores + i;
        int64_t start = due[i] > now ? due[i] : now, turn_end = due[!i] + !i < limit ? due[!i] + !i : limit;
        if (start >= limit) break;
        uint32_t pc = core->r[PC];
        do {
            uint32_t next = pc + 2;
            uint16_t *op = pc < ROM_BYTES && (pc == traps[0] || pc == traps[1]) ? NULL : (uint16_t *)readable(pc & ~1, 2, 1);
            if (!(cycles = op ? execute(core, *op, &next) : 0)) break;
            pc = next, now = start;
            due[i] = start += cycles + stalled, stalled = 0;
        } while (start < turn_end);
        core->r[PC] = pc;
    }
    for (int i = 0; i < 2; i++) {
        Core *core = cores + i;
        memcpy(registers + WORDS_OF_A_CORE * i, core->r, sizeof core->r);
        registers[WORDS_OF_A_CORE * i + APSR] = (uint32_t)(core->n << 3 | core->z << 2 | core->c << 1 | core->v) << 28;
        shared->due[i] = due[i];
    }
    shared->now = now, shared->stalled = stalled, shared->spinlocks = spinlocks;
    return NULL;
}

// Node-API is a stable interface, so these four declarations save needing Node's headers.
int napi_get_cb_info(void *env, void *call, size_t *count, void **arguments, void **this, void **data);
int napi_get_typedarray_info(void *env, void *array, void *type, size_t *length, void *data, void *buffer, size_t *offset);
int napi_create_function(void *env, const char *name, size_t length, void *(*f)(void *, void *), void *data, void **result);
int napi_set_named_property(void *env, void *object, const char *name, void *value);

static void *share(void *env, void *call) {
    void *arrays[6], *pointers[6] = { &shared, &registers, &cache_lines, &rom, &sram, &flash };
    napi_get_cb_info(env, call, &(size_t){ 6 }, arrays, NULL, NULL);
    for (int i = 0; i < 6; i++) napi_get_typedarray_info(env, arrays[i], NULL, NULL, pointers[i], NULL, NULL);
    return NULL;
}

void *napi_register_module_v1(void *env, void *exports) {
    void *function;
    napi_create_function(env, NULL, 0, share, NULL, &function), napi_set_named_property(env, exports, "share", function);
    napi_create_function(env, NULL, 0, run, NULL, &function), napi_set_named_property(env, exports, "run", function);
    return exports;
}
