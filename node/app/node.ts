/** A node's life: it takes its folder, serves until told to stop, and lets go of everything in reverse order. */
import { writeDurably } from '../base/durable-file.ts'
import '../base/polyfill.ts'
import { rmSync } from 'node:fs'
import type { Logger } from 'pino'
import type { SiteConfig } from '../../protocols/site-config.ts'
import { OWNER } from '../../protocols/users.ts'
import { limitHeapGrowth } from '../base/heap-growth.ts'
import type { Endpoint, SiteFolder } from '../base/site-folder.ts'
import { VERSION } from '../base/version.ts'
import { cleanUpPeriodically } from '../site/cleanup.ts'
import { DECISIONS_LOST, recoverDecisions } from '../site/decision-recovery.ts'
import { Site } from '../site/site.ts'
import { DiskReserve } from '../store/disk-reserve.ts'
import { lockSite } from '../store/file-lock.ts'
import { closeDatabase, explainDatabaseError, openDatabase } from '../store/open-database.ts'
import { addMonitoringRoutes } from './monitoring/routes.ts'
import { addArchiveRoute } from './rpc/archive-route.ts'
import { certificateFor, ownNames } from './rpc/certificate.ts'
import { handlersFor } from './rpc/methods/index.ts'
import { startRpcServer } from './rpc/server.ts'
import { authenticator } from './rpc/tokens.ts'
import { auditor } from './service/audit.ts'
import { createJobService } from './service/job-service.ts'
import { addTesRoutes } from './tes/routes.ts'
import { TaskWork } from './tes/task-work.ts'
import { createTesService } from './tes/tes-service.ts'

/** Resolves after the signal has stopped the node. Rejects if it cannot start, or cannot go on. */
export async function runNode(folder: SiteFolder, config: SiteConfig, log: Logger, stop: AbortSignal): Promise<void> {
  const over = Promise.withResolvers<void>()
  stop.addEventListener('abort', () => over.resolve())
  const undo: (() => unknown)[] = [limitHeapGrowth()]
  try {
    const lock = lockSite(folder)
    undo.push(() => lock.close())
    new DiskReserve(folder).makeRoomToStart()
    const sql = openDatabase(folder)
    undo.push(() => closeDatabase(sql))
    const areDecisionsKnown = await recoverDecisions(folder, sql).catch((error: unknown) => {
      throw explainDatabaseError(error, folder)
    })

    const site = await Site.create({ folder, config, sql, log, onFatal: over.reject })
    undo.push(() => site.stop())
    if (!areDecisionsKnown) site.warn(DECISIONS_LOST)
    await Promise.race([site.start(), over.promise])
    if (stop.aborted) return

    const { storage, clock } = site
    const { guests, isolation } = config
    const details = { version: VERSION, guests, isolation }
    storage.record([{ atMs: clock.nowMs(), user: OWNER, action: 'site.start', details }])

    const audited = auditor(site)
    const jobs = createJobService(site, audited)
    const tesWork = new TaskWork(site, jobs)
    undo.push(() => tesWork.stop())
    tesWork.start()
    const tls = await certificateFor(folder, config)
    const server = await startRpcServer({
      address: config.rpc.listen,
      tls,
      names: ownNames(config),
      log,
      authenticate: authenticator(folder, storage.users),
      handlers: handlersFor(site, jobs, audited),
      addRoutes(app): void {
        addMonitoringRoutes(app, site)
        addTesRoutes(app, site, createTesService(site, jobs, tesWork, audited))
        addArchiveRoute(app, jobs)
      },
      blobs: storage.blobs,
      onUploaded: ({ user }, { sha256 }) => storage.onUploaded(user, sha256, clock.nowMs()),
      mayDownload: ({ user }, sha256) => storage.userFiles.has(user, sha256),
    })
    undo.push(() => server.close())
    storage.users.onChange = () => server.dropRevoked()
    const endpoint: Endpoint = { url: server.url, pid: process.pid, certificate: tls?.cert }
    writeDurably(folder.endpoint, JSON.stringify(endpoint))
    undo.push(() => rmSync(folder.endpoint, { force: true }))

    const stopCleanup = new AbortController()
    const cleanup = cleanUpPeriodically(site, stopCleanup.signal)
    undo.push(
      () => cleanup,
      () => stopCleanup.abort(),
    )
    log.info({ url: server.url, id: site.overlay.self.id, version: VERSION }, 'the node is ready')
    await over.promise
    log.info('stopping; running tasks go on')
  } finally {
    for (const step of undo.reverse()) await step()
  }
}
