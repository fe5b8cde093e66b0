/** A task whose use is known, and the same under GNU time. */
import { expect } from 'vitest'

/** Its peak of a little over 200 MiB is a child's, and is over as soon as it is reached. */
export const SHORT_PEAK = 'dd if=/dev/zero of=/dev/null bs=200M count=1 2> /dev/null; :'
export const TIMED = `/usr/bin/time -f 'took %U %S %M' sh -c 'head -c 100M /dev/zero | sha1sum > /dev/null; ${SHORT_PEAK}' 2>&1`

/** The programs that start a task take CPU time too, which GNU time does not see. */
const MOST_START_SECONDS = 0.15

/** `printed` is the standard output of a task that ran `TIMED`. */
export function expectAgreement(usage, printed: string) {
  const [user, system, peakKiB] = /took (.*)/.exec(printed)[1].split(' ').map(Number)
  expect(Math.abs((1024 * usage.peakMemoryMiB) / peakKiB - 1)).toBeLessThan(0.02)
  // A kept sandbox counts each of the two in hundredths.
  expect(usage.cpuSeconds).toBeGreaterThan(user + system - 0.021)
  expect(usage.cpuSeconds).toBeLessThan(1.1 * (user + system) + MOST_START_SECONDS)
}
