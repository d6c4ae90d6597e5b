// Lets thumb.c run rp2040js's cores, on the same registers and memory.
import { createRequire } from 'module';

const [APSR, WORDS_OF_A_CORE] = [16, 17];
const [NOW, LIMIT, STALLED] = [2, 3, 4];
const NEVER = 2 ** 53;

export class Thumb {
  // `traps` are two addresses in the boot ROM before which it always stops.
  constructor(addon, mcu, cacheLines, flashMiss, traps) {
    this.addon = createRequire(import.meta.url)(addon);
    this.shared = Float64Array.of(0, 0, 0, 0, 0, flashMiss, ...traps);
    this.registers = new Uint32Array(2 * WORDS_OF_A_CORE);
    this.addon.share(this.shared, this.registers, cacheLines, mcu.bootrom, mcu.sram, mcu.flash);
  }

  adopt(number, core) {
    this.registers.set(core.registers, number * WORDS_OF_A_CORE);
    core.registers = this.registers.subarray(number * WORDS_OF_A_CORE, number * WORDS_OF_A_CORE + APSR);
  }

  // Runs from the cycle `now` to `limit` at most, and moves each cpu's `due`. Gives the start of the last instruction.
  run(cpus, now, limit) {
    const { shared, registers } = this;
    for (const { number, core, due, off } of cpus) {
      const awake = !off && !core.waiting;
      if (awake && core.interruptsUpdated) limit = Math.min(limit, due);
      shared[number] = awake ? due : NEVER;
      registers[number * WORDS_OF_A_CORE + APSR] = core.APSR;
    }
    shared[NOW] = now;
    shared[LIMIT] = limit;
    this.addon.run();
    for (const cpu of cpus) {
      if (shared[cpu.number] === NEVER) continue;
      cpu.due = shared[cpu.number];
      cpu.core.APSR = registers[cpu.number * WORDS_OF_A_CORE + APSR];
    }
    return shared[NOW];
  }

  // The cycles that it waited for flash to fetch the instruction that it left undone.
  get stalled() {
    return this.shared[STALLED];
  }
}
