/** Whatever the node's own starter left open would pass down to every task, through any sandbox. */
import { closeSync, existsSync, readdirSync, readFileSync } from 'node:fs'
import { O_CLOEXEC } from './libc.ts'

const FDINFO = '/proc/self/fdinfo'

/** Node opens all of its own files so that they close on exec: the others were inherited. Linux only. */
export function closeInheritedFiles(): void {
  if (!existsSync(FDINFO)) return
  for (const fd of readdirSync(FDINFO).map(Number)) {
    // The listing's own descriptor is gone by now.
    if (fd <= 2 || !existsSync(`${FDINFO}/${fd}`)) continue
    const flags = /^flags:\s+(\d+)/m.exec(readFileSync(`${FDINFO}/${fd}`, 'utf8'))?.[1]
    if (flags && !(Number.parseInt(flags, 8) & O_CLOEXEC)) closeSync(fd)
  }
}
