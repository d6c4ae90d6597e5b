// Lets thumb.c run rp2040js's cores, on the same registers and memory.
import { createRequire } from 'module';

const [APSR, PRIMASK, PENDING, DIVIDER, WORDS_OF_A_CORE] = [16, 17, 18, 19, 24];
const DIVIDER_FIELDS = ['divDividend', 'divDivisor', 'divQuotient', 'divRemainder', 'divCSR'];
const [NOW, LIMIT, STALLED, SPINLOCKS] = [2, 3, 4, 5];
const NEVER = 2 ** 53;

export class Thumb {
  // `traps` are two addresses in the boot ROM before which it always stops.
  constructor(addon, mcu, cacheLines, flashMiss, traps) {
    this.addon = createRequire(import.meta.url)(addon);
    this.sio = mcu.sio;
    this.shared = Float64Array.of(0, 0, 0, 0, 0, 0, flashMiss, ...traps);
    this.registers = new Uint32Array(2 * WORDS_OF_A_CORE);
    this.addon.share(this.shared, this.registers, cacheLines, mcu.bootrom, mcu.sram, mcu.flash);
  }

  // Moves the registers of a core, and of the divider in its `sio`, into the shared memory.
  adopt(number, core, sio) {
    const words = this.registers.subarray(number * WORDS_OF_A_CORE);
    words.set(core.registers);
    core.registers = words.subarray(0, APSR);
    DIVIDER_FIELDS.forEach((name, place) => {
      const at = DIVIDER + place;
      words[at] = sio[name];
      Object.defineProperty(sio, name, { get: () => words[at], set: (value) => (words[at] = value) });
    });
  }

  // Runs from the cycle `now` to `limit` at most, and moves each cpu's `due`. Gives the start of the last instruction.
  run(cpus, now, limit) {
    const { shared } = this;
    shared[NOW] = now;
    shared[LIMIT] = Math.min(limit, this.lend(cpus[0]), this.lend(cpus[1]));
    shared[SPINLOCKS] = this.sio.spinLock >>> 0;
    this.addon.run();
    this.sio.spinLock = shared[SPINLOCKS] | 0;
    this.takeBack(cpus[0]);
    this.takeBack(cpus[1]);
    return shared[NOW];
  }

  // Gives the cycle at which rp2040js must look at the core's interrupts.
  lend({ number, core, due, off }) {
    this.shared[number] = off || core.waiting ? NEVER : due;
    if (off || core.waiting) return NEVER;
    const at = number * WORDS_OF_A_CORE;
    const exception = core.pendingNMI || core.pendingPendSV || core.pendingSVCall || core.pendingSystick;
    this.registers[at + APSR] = core.APSR;
    this.registers[at + PRIMASK] = core.PM ? 1 : 0;
    this.registers[at + PENDING] = exception ? 1 : core.pendingInterrupts & core.enabledInterrupts;
    return core.interruptsUpdated ? due : NEVER;
  }

  takeBack(cpu) {
    if (this.shared[cpu.number] === NEVER) return;
    const at = cpu.number * WORDS_OF_A_CORE;
    cpu.due = this.shared[cpu.number];
    cpu.core.APSR = this.registers[at + APSR];
    cpu.core.PM = this.registers[at + PRIMASK] === 1;
  }

  // The cycles that it waited for flash to fetch the instruction that it left undone.
  get stalled() {
    return this.shared[STALLED];
  }
}
