/** transfer.list: what is moving between this site and others, by job. */
import { jobOf } from '../../../../protocols/ids.ts'
import type { Transfer } from '../../../../protocols/rpc/site.ts'
import { OWNER } from '../../../../protocols/users.ts'
import type { ActiveTransfer, ActiveTransfers } from '../../../files/active-transfers.ts'
import type { Overlay } from '../../../net/overlay/overlay.ts'
import { isGrantedJob } from '../../../site/grants/granted-job.ts'
import type { Storage } from '../../../site/storage.ts'
import { type AccessComponents, assertOwns } from '../../service/access.ts'
import type { Handlers } from '../json-rpc.ts'
import { perSecond } from './members.ts'

export type TransferComponents = AccessComponents & {
  transfers: Pick<ActiveTransfers, 'recent'>
  overlay: Pick<Overlay, 'peers'>
  storage: Pick<Storage, 'jobs' | 'software'>
}

export function transferHandlers(site: TransferComponents) {
  const { transfers, overlay, storage } = site

  function kindOf({ direction, job, sha256 }: ActiveTransfer, isOwn: boolean): Transfer['kind'] {
    if (storage.software.isPack(sha256)) return 'software'
    const goesHome = direction === (isOwn ? 'in' : 'out')
    return goesHome && !isGrantedJob(job) ? 'outputs' : 'inputs'
  }

  return {
    'transfer.list': ({ jobId }, { caller }) => {
      if (jobId) assertOwns(site, caller.user, jobId)
      const peers = new Map(overlay.peers().map((peer) => [peer.id, peer]))
      const rows = new Map<string, Transfer>()
      for (const transfer of transfers.recent()) {
        const { direction, doneBytes, totalBytes } = transfer
        const job = jobOf(transfer.job)
        const [peer, user] = [peers.get(transfer.peer), storage.jobs.userOf(job)]
        if (!peer || (jobId ?? job) !== job || (caller.user !== OWNER && caller.user !== user)) continue
        const kind = kindOf(transfer, user !== undefined)
        const key = `${job} ${peer.name} ${kind} ${direction}`
        // Each task has outputs of its own, so those add up. Fetches of inputs mostly want the same files, so the latest counts.
        const others = kind === 'outputs' ? rows.get(key) : undefined
        if (kind === 'outputs' && doneBytes >= totalBytes) continue
        rows.set(key, {
          jobId: user === undefined ? null : job,
          kind,
          direction,
          site: peer.name,
          doneBytes: doneBytes + (others?.doneBytes ?? 0),
          totalBytes: totalBytes + (others?.totalBytes ?? 0),
          linkBytesPerSecond: perSecond(direction === 'in' ? peer.measures.bytesPerMsFrom : peer.measures.bytesPerMsTo),
        })
      }
      const sorted = [...rows].sort(([a], [b]) => a.localeCompare(b)).map(([, row]) => row)
      return { transfers: sorted.filter(({ doneBytes, totalBytes }) => doneBytes < totalBytes) }
    },
  } satisfies Partial<Handlers>
}
