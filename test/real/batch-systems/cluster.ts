import { afterAll, beforeAll } from 'vitest'
import type { BatchSystem } from '../../../protocols/job-fields.ts'
import { type Cluster, startCluster } from '../../../testnet/batch-systems/cluster.ts'

export type { Cluster }

/** One cluster for all tests of a file. It is filled in before the first. */
export function useCluster(kind: BatchSystem, cpus?: number) {
  const cluster = {} as Cluster
  beforeAll(async () => void Object.assign(cluster, await startCluster(kind, cpus)))
  afterAll(() => cluster.stop?.())
  return cluster
}
