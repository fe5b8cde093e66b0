/** The files that processes have open for writing. */
import { execFile } from 'node:child_process'
import { lstatSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { errorCode, orElse } from '../../base/errors.ts'

const WRITABLE = 0o200
/** A shared, writable mapping in /proc/PID/maps, with its inode. */
const MAPPED = /^\S+ .w.s \S+ \S+ (\d+) +\/(?!dev\/|memfd:|SYSV)/gm

/** Their inodes. A file that is mapped into memory counts too, as it can be written with no descriptor. */
export async function inodesOpenForWriting(pids: number[]): Promise<Set<number>> {
  return new Set(process.platform === 'linux' ? pids.flatMap(fromProc) : await fromLsof(pids))
}

function fromProc(pid: number): number[] {
  try {
    const written = readdirSync(`/proc/${pid}/fd`).flatMap((fd) =>
      orElse([], () => {
        const path = `/proc/${pid}/fd/${fd}`
        const stats = lstatSync(path).mode & WRITABLE ? statSync(path) : undefined
        return stats?.isFile() ? [stats.ino] : []
      }),
    )
    const mapped = readFileSync(`/proc/${pid}/maps`, 'latin1').matchAll(MAPPED)
    return [...written, ...Array.from(mapped, ([, inode]) => Number(inode))]
  } catch (error) {
    // It has ended, or is one of bubblewrap's, which let nobody look.
    if (['ENOENT', 'ESRCH', 'EACCES'].includes(errorCode(error) ?? '')) return []
    throw error
  }
}

/** lsof exits with 1 if any of the processes has ended. */
function fromLsof(pids: number[]): Promise<number[]> {
  return new Promise((resolve, reject) => {
    execFile('/usr/sbin/lsof', ['-nP', '-Fai', '-p', pids.join()], (error, stdout) => {
      if (error && error.code !== 1) reject(error)
      else resolve(Array.from(stdout.matchAll(/^a[wu]\ni(\d+)/gm), ([, inode]) => Number(inode)))
    })
  })
}
