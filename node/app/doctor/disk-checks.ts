/** Whether the site's folder has room, is private, and lies where a database can. */
import { statfsSync, statSync } from 'node:fs'
import { formatSize } from '../../../protocols/units.ts'
import type { Check } from '../../base/check.ts'
import type { SiteFolder } from '../../base/site-folder.ts'

const LEAST_FREE_BYTES = 2 ** 30

const SHARED = "on which the database's locks are not safe"
const VOLATILE = 'which a reboot empties'

/** By Linux's magic numbers. */
const UNFIT = new Map([
  [0x6969, `NFS, ${SHARED}`],
  [0xfe53_4d42, `SMB, ${SHARED}`],
  [0xff53_4d42, `SMB, ${SHARED}`],
  [0x0bd0_0bd0, `Lustre, ${SHARED}`],
  [0x4750_4653, `GPFS, ${SHARED}`],
  [0x0102_1994, `tmpfs, ${VOLATILE}`],
])

export function* checkDisk({ root }: SiteFolder): Generator<Check> {
  const name = 'disk'
  const { bavail, bsize, type } = statfsSync(root)
  const free = `${formatSize(bavail * bsize)} free`
  yield bavail * bsize >= LEAST_FREE_BYTES
    ? { name, status: 'ok', message: free }
    : { name, status: 'failed', message: `only ${free}: make room, or remove ended jobs with \`peerbatch delete\`` }

  const unfit = process.platform === 'linux' && UNFIT.get(type)
  if (unfit) {
    const fix = "stop the node and move the folder to a local disk. Only a batch runner's `folder` need be shared"
    yield { name, status: 'warning', message: `the site's folder is on ${unfit}: ${fix}` }
  }
  if (statSync(root).mode & 0o077) {
    const message = `other accounts can look into the site's folder, and so read every job: run \`chmod 700 ${root}\``
    yield { name, status: 'failed', message }
  }
}
