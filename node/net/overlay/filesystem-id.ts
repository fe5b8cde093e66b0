/** Two nodes see the same files if they are on one machine, under one account and with the same mounts. */
import { createHash } from 'node:crypto'
import { readFileSync, readlinkSync } from 'node:fs'
import { hostname } from 'node:os'

export function filesystemId(): string {
  const machine =
    process.platform === 'linux'
      ? [readFileSync('/proc/sys/kernel/random/boot_id', 'utf8'), readlinkSync('/proc/self/ns/mnt')]
      : [hostname()]
  return createHash('sha256')
    .update(JSON.stringify([...machine, process.getuid?.()]))
    .digest('hex')
}
