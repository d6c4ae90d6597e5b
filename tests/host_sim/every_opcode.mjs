// Runs every 16-bit opcode, in a few random states, on thumb.c and on rp2040js. Prints what differs, and what was run.
// usage: node every_opcode.mjs THUMB_MJS PARTS ADDON
import { createRequire } from 'module';

const [module, parts, addon] = process.argv.slice(2);
const { Thumb } = await import(module);
const { RP2040 } = createRequire(`${parts}/`)('rp2040js');

const [FLASH, SRAM, SRAM_BYTES, CODE] = [0x10000000, 0x20000000, 264 * 1024, 0x10002000];
let seed = 1;
const word = () => ((seed ^= seed << 13), (seed ^= seed >>> 17), (seed ^= seed << 5) >>> 0);
const pick = (...choices) => choices[word() % choices.length];
const base = () => pick(SRAM, SRAM, SRAM + SRAM_BYTES - 32, FLASH, 0, 0xd0000000, 0xd0000040, 0xd0000060, 0xd0000100, 0x40054000) + (word() & pick(60, 63, 0));
const value = () => pick(word(), base(), base(), word() % 40, 0, 0x7fffffff, 0x80000000, 0xffffffff, 0xfffffff9);

const [fast, plain] = [new RP2040(), new RP2040()];
const noise = Uint32Array.from({ length: 512 }, word);
const windows = (mcu) => [mcu.sram.subarray(0, 2048), mcu.sram.subarray(-2048)];
for (const mcu of [fast, plain]) {
  mcu.bootrom.set(noise);
  for (const memory of [mcu.flash, ...windows(mcu)]) memory.set(new Uint8Array(noise.buffer));
}
let faulted;
plain.logger = { warn: () => (faulted = true), error: () => (faulted = true) };
for (const [name, mask] of [['readUint16', 1], ['writeUint16', 1], ['writeUint32', 3]]) {
  plain.core[name] = (address, data) => ((faulted ||= Boolean(address & mask)), plain[name](address, data));
}
const thumb = new Thumb(addon, fast, new Int32Array(2048), 0, [0x1000, 0x1002]);
thumb.adopt(0, fast.core, fast.sio);
const divider = (sio) => Uint32Array.of(sio.divDividend, sio.divDivisor, sio.divQuotient, sio.divRemainder, sio.divCSR);
const state = ({ core, sio }) => `${core.registers} ${core.APSR} ${core.PM} ${sio.spinLock} ${divider(sio)}`;
const same = (a, b) => Buffer.compare(a, b) === 0;

const wrong = [];
const done = new Set();
for (let turn = 0; turn < 4 * 65536 && wrong.length < 10; turn++) {
  const opcode = turn % 65536;
  const registers = Uint32Array.from({ length: 16 }, value);
  registers[13] = base() & ~3;
  registers[15] = CODE + (word() & 3);
  const [bits, second] = [word(), pick(word(), word(), 0x8f5f, 0x8810, 0x8010 | (word() & 0xf00))];
  for (const mcu of [fast, plain]) {
    mcu.core.registers.set(registers);
    Object.assign(mcu.core, { APSR: bits, PM: Boolean(bits & 1), interruptsUpdated: false });
    mcu.sio.spinLock = bits | 0;
    mcu.flash16.set([opcode, second], (registers[15] - FLASH) >> 1);
  }
  const cpus = [{ number: 0, core: fast.core, due: 0 }, { number: 1, core: fast.core, off: true }];
  thumb.run(cpus, 0, 1);
  faulted = false;
  const cycles = cpus[0].due && plain.core.executeInstruction(); // one that was left undone must have changed nothing
  if (cycles) done.add(opcode);
  const equal = state(fast) === state(plain) && windows(fast).every((bytes, i) => same(bytes, windows(plain)[i]));
  if (faulted || !equal || cycles !== cpus[0].due) wrong.push(`${opcode.toString(16)} with ${registers}`);
}
console.log(JSON.stringify({ wrong, done: done.size }));
