/**
 * A stand-in for EC2 on loopback, which the real SDK talks to. One port serves EC2's query protocol and the Pricing,
 * Service Quotas and Free Tier APIs at /, each instance's metadata under /metadata/ID, and the control API under /control.
 */
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync } from 'node:fs'
import { createServer, type IncomingMessage } from 'node:http'
import type { AddressInfo } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { z } from 'zod'
import { errorMessage } from '../../node/base/errors.ts'
import { removeTree } from '../../node/execution/task-files/remove-tree.ts'
import { Account, type Limits, stopIfDryRun } from './account.ts'
import { describeImages, describeSpotPriceHistory, describeSubnets, getProducts } from './catalog.ts'
import type { Fault } from './faults.ts'
import type { InstanceView } from './instance.ts'
import { answerMetadata, type Reply } from './metadata.ts'
import { Ec2Error, errorXml, Query, responseXml, type Xml } from './query.ts'
import { isSigned } from './signature.ts'

const HOST = '127.0.0.1'
const TICK_MS = 50
const DEFAULTS = { port: 0, bootMs: 2_000, runsUserData: true }
const DEFAULT_LIMITS: Limits = { readLagMs: 1_000, pageSize: 5, vcpuQuota: 256, freePlan: false, launchBurst: 5 }
const NOT_SIGNED = "The EC2 stand-in takes only its testnet's secret, which a site has as cloud.standInSecret"

const Interruption = z.strictObject({ id: z.string(), noticeMs: z.number().nonnegative().default(120_000) })
const AccountTerms = z.strictObject({ vcpuQuota: z.int().nonnegative(), freePlan: z.boolean() }).partial()
const Freeze = z.strictObject({ id: z.string() })

export interface StandInOptions extends Partial<Limits & typeof DEFAULTS> {
  /** Gets a folder for each instance. By default a temporary one, which `stop` deletes. */
  dir?: string
  /** What calls must be signed with. By default a new one. */
  secret?: string
}

export interface StandInState {
  instances: InstanceView[]
  billUsd: number
  /** How often each action was called. */
  calls: Record<string, number>
}

export interface Ec2StandIn {
  url: string
  secret: string
  state(): StandInState
  inject(fault: Fault): void
  /** Gives a spot instance its notice, and takes it `noticeMs` later. */
  interrupt(id: string, noticeMs?: number): void
  /** Terminates every instance, and stops serving. */
  stop(): Promise<void>
}

export async function startEc2StandIn(options: StandInOptions = {}): Promise<Ec2StandIn> {
  const settings = { ...DEFAULTS, ...DEFAULT_LIMITS, ...options }
  const server = createServer((request, response) => {
    answer(request)
      .then((reply) => (reply ? response.writeHead(reply.status).end(reply.body) : request.socket.destroy()))
      .catch((error) => response.writeHead(400).end(errorMessage(error)))
  })
  await once(server.listen(settings.port, HOST), 'listening')
  const url = `http://${HOST}:${(server.address() as AddressInfo).port}`
  const dir = options.dir ?? mkdtempSync(join(tmpdir(), 'peerbatch-ec2-'))
  const { secret = randomUUID() } = options
  const account = new Account(settings, { ...settings, dir, url })
  const { faults, instances } = account
  const calls: Record<string, number> = {}
  const clock = setInterval(() => {
    for (const instance of instances) instance.advance()
  }, TICK_MS)

  function state(): StandInState {
    const views = instances.map((instance) => instance.view())
    return { instances: views, billUsd: views.reduce((usd, view) => usd + view.billUsd, 0), calls: { ...calls } }
  }

  function interrupt({ id, noticeMs }: z.infer<typeof Interruption>): void {
    const instance = instances.find((each) => each.id === id && each.isLive() && each.request.market === 'spot')
    if (!instance) throw new Error(`${id} is no live spot instance: name one that is`)
    instance.reclaimedMs = Date.now() + noticeMs
  }

  function freeze({ id }: z.infer<typeof Freeze>): void {
    const instance = instances.find((each) => each.id === id && each.state === 'running')
    if (!instance) throw new Error(`${id} is no running instance: name one that is`)
    instance.machine.freeze()
  }

  function control(route: string, body: string): Reply {
    if (route === 'POST /control/faults') faults.add(JSON.parse(body))
    else if (route === 'DELETE /control/faults') faults.clear()
    else if (route === 'POST /control/account') Object.assign(settings, AccountTerms.parse(JSON.parse(body)))
    else if (route === 'POST /control/freezes') freeze(Freeze.parse(JSON.parse(body)))
    else if (route === 'POST /control/interruptions') interrupt(Interruption.parse(JSON.parse(body)))
    else if (route !== 'GET /control') return { status: 404, body: `the control API has no ${route}` }
    return { status: 200, body: JSON.stringify(state()) }
  }

  /** Undefined for a reply that is to be lost. */
  async function answer(request: IncomingMessage): Promise<Reply | undefined> {
    const body = await text(request)
    const path = request.url ?? '/'
    // No web page that is open on this machine may launch a script.
    if (request.headers.origin) return { status: 403 }
    if (path.startsWith('/control')) return control(`${request.method} ${path}`, body)
    const [, id, rest = ''] = /^\/metadata\/([^/]+)(.*)$/.exec(path) ?? []
    const instance = instances.find((each) => each.id === id)
    if (instance) return answerMetadata(instance, rest, request)
    if (path !== '/' || request.method !== 'POST') return { status: 404 }

    // The APIs other than EC2's speak JSON, and name their action in a header.
    const jsonAction = request.headers['x-amz-target']?.toString().split('.').at(-1)
    const query = new Query(new URLSearchParams(body))
    const action = jsonAction ?? query.text('Action') ?? ''
    try {
      if (!isSigned(request, body, secret)) throw new Ec2Error('AuthFailure', NOT_SIGNED, 401)
      calls[action] = (calls[action] ?? 0) + 1
      const fault = faults.take('error', { action })
      if (fault) throw new Ec2Error(fault.code, 'The stand-in was told to fail this call', fault.status)
      const reply = jsonAction ? JSON.stringify(callJson(action, body)) : responseXml(action, call(action, query))
      if (faults.take('held-reply', { action })) await faults.cleared()
      return faults.take('lost-reply', { action }) ? undefined : { status: 200, body: reply }
    } catch (error) {
      if (!(error instanceof Ec2Error)) throw error
      const { status, code, message } = error
      return { status, body: jsonAction ? JSON.stringify({ __type: code, message }) : errorXml(error) }
    }
  }

  function callJson(action: string, body: string): object {
    if (action === 'GetProducts') return getProducts(JSON.parse(body))
    if (action === 'GetServiceQuota') return { Quota: { Value: settings.vcpuQuota } }
    if (action === 'GetAccountPlanState') return { accountPlanType: settings.freePlan ? 'FREE' : 'PAID' }
    throw new Ec2Error('InvalidAction', `The EC2 stand-in does not serve the action ${action}`)
  }

  function call(action: string, query: Query): Record<string, Xml> {
    if (action === 'RunInstances') return account.runInstances(query)
    if (action === 'DescribeInstances') return account.describeInstances(query)
    if (action === 'TerminateInstances') return account.terminateInstances(query)
    const describe = DESCRIPTIONS.get(action)
    if (!describe) throw new Ec2Error('InvalidAction', `The EC2 stand-in does not serve the action ${action}`)
    stopIfDryRun(query)
    return describe(query, settings.pageSize)
  }

  return {
    url,
    secret,
    state,
    inject: (fault) => faults.add(fault),
    interrupt: (id, noticeMs) => interrupt(Interruption.parse({ id, noticeMs })),
    async stop(): Promise<void> {
      clearInterval(clock)
      server.close()
      server.closeAllConnections()
      await Promise.all(instances.map((instance) => instance.terminate('api')))
      if (!options.dir) await removeTree(dir)
    },
  }
}

const DESCRIPTIONS = new Map([
  ['DescribeSubnets', describeSubnets],
  ['DescribeSpotPriceHistory', describeSpotPriceHistory],
  ['DescribeImages', describeImages],
])
