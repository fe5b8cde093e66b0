import { randomBytes } from 'node:crypto'
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { Client } from '../../node/app/client/index.ts'
import { createSite } from '../../node/app/setup/create-site.ts'
import { siteFolder } from '../../node/base/site-folder.ts'
import { identify } from '../../node/execution/processes/process-table.ts'
import { removeTree } from '../../node/execution/task-files/remove-tree.ts'
import { parseSiteKey } from '../../node/net/trust/site-key.ts'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'
import { formatToken, parseToken } from '../../node/runners/remote/token.ts'
import { ticketFor } from '../../node/runners/remote/token-issuer.ts'
import { type Launched, launch } from '../support/processes.ts'
import { PEERBATCH, peerbatch } from '../support/testnet.ts'

const dir = mkdtempSync(join(tmpdir(), 'peerbatch-'))
const at = (name) => join(dir, name)
const site = siteFolder(at('site'))
let node: Launched
let worker: Launched
let client: Client
let token: string

async function startNode() {
  node = launch([process.execPath, PEERBATCH, 'start', '--dir', site.root])
  await node.says('the node is ready')
  client = Client.fromFolder(site.root)
}

function startWorker() {
  const flags = ['--join', token, '--dir', at('worker'), '--cpus', '2', '--label', 'room=b']
  worker = launch([process.execPath, PEERBATCH, 'worker', ...flags])
}

async function submit(spec) {
  const { jobId } = await client.call('job.submit', { spec })
  return {
    jobId,
    log: async () => (await client.call('task.logs', { jobId })).text,
    state: async () => (await client.call('job.get', { jobId })).state,
    async output() {
      const { tasks } = await client.call('job.outputs', { jobId })
      await client.download(tasks[0].files[0].sha256, at(jobId))
      return readFileSync(at(jobId))
    },
  }
}

const until = (gate) => `until [ -e ${at(gate)} ]; do sleep 0.05; done`

beforeAll(async () => {
  await createSite({ dir: site.root, name: 'lab', listen: 'none', rpc: '127.0.0.1:0', workers: '127.0.0.1:0', cpus: 0 })
  await startNode()
  token = (await client.call('worker.token', {})).token
  startWorker()
  await node.says('a worker is here')
})

afterAll(async () => {
  await Promise.all([worker?.end(), node?.end()])
  await Promise.all([site, siteFolder(at('worker'))].map(endLocalWorker))
  await removeTree(dir)
})

test("a job that runs in place waits for a worker that sees the site's folders", async () => {
  const job = await submit({ command: ['touch', 'made-in-place'], workdir: dir })
  const reason = async () => (await client.call('job.get', { jobId: job.jobId })).reason
  await expect.poll(reason).toContain('--shared-folders')
  const flags = ['--join', (await client.call('worker.token', {})).token, '--dir', at('sharing'), '--shared-folders']
  const sharing = launch([process.execPath, PEERBATCH, 'worker', ...flags])
  try {
    await expect.poll(job.state).toBe('succeeded')
    expect(existsSync(at('made-in-place'))).toBe(true)
  } finally {
    await sharing.end()
    await endLocalWorker(siteFolder(at('sharing')))
  }
})

test('files go both ways, and logs can be read while the task runs', async () => {
  const bytes = randomBytes(3_000_000)
  writeFileSync(at('in'), bytes)
  const job = await submit({
    script: `pwd; ${until('files')}; cat in in > out`,
    inputs: [{ path: 'in', sha256: (await client.upload(at('in'))).sha256 }],
  })
  await expect.poll(job.log).toContain(at('worker'))
  writeFileSync(at('files'), '')
  await expect.poll(job.state).toBe('succeeded')
  expect((await job.output()).equals(Buffer.concat([bytes, bytes]))).toBe(true)
})

test('a cancelled task is ended', async () => {
  const job = await submit({ script: 'echo $$; exec sleep 600' })
  await expect.poll(job.log).toMatch(/^\d+\n/)
  const pid = Number(await job.log())
  await client.call('job.cancel', { jobId: job.jobId })
  await expect.poll(job.state).toBe('cancelled')
  await expect.poll(() => identify(pid)).toBeUndefined()
})

test('a token that is used, expired or forged is refused', async () => {
  const genuine = parseToken(token)
  const key = parseSiteKey(readFileSync(site.key, 'utf8'))
  const tickets = {
    'used already': genuine.ticket,
    expired: ticketFor(key, 'w-late', Date.now() - 1),
    'not issued by this site': { ...genuine.ticket, worker: 'w-other' },
  }
  const tries = Object.entries(tickets).map(async ([reason, ticket]) => {
    const ran = await peerbatch(['worker', '--join', formatToken({ ...genuine, ticket }), '--dir', at(reason)])
    expect(ran).toMatchObject({ code: 1, stderr: expect.stringContaining(reason) })
  })
  await Promise.all(tries)
})

test('a task runs once and its result arrives, though each end is killed in turn', async () => {
  const job = await submit({ script: `echo start | tee -a ${at('runs')}; ${until('restart')}; echo end > out` })
  await expect.poll(job.log).toBe('start\n')
  await worker.end('SIGKILL')
  startWorker()
  await worker.says('working for the node')
  await node.end('SIGKILL')
  writeFileSync(at('restart'), '')
  await startNode()
  await expect.poll(job.state).toBe('succeeded')
  expect(String(await job.output())).toBe('end\n')
  expect(readFileSync(at('runs'), 'utf8')).toBe('start\n')
})

test('a worker that is stopped gives its task back at once', async () => {
  const job = await submit({ script: 'echo start; exec sleep 600' })
  await expect.poll(job.log).toBe('start\n')
  expect(await worker.end()).toBe(0)
  await expect.poll(job.state).not.toBe('running')
})
