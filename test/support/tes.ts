/**
 * A proxy before a node's TES, which checks every reply against the project's schemas.
 * With TES_OPENAPI, it also checks them against the published ones. That names the specification's
 * task_execution_service.openapi.yaml, beside which lies GA4GH's service-info.yaml.
 */
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { dirname, join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { expect, vi } from 'vitest'
import { parse, parseDocument } from 'yaml'
import { z } from 'zod'
import { ServiceInfo, ShownTask, TaskPage } from '../../protocols/tes-replies.ts'
import { folder, link } from './image-files.ts'
import { busyboxMembers } from './images.ts'
import { PATIENCE_MS } from './patience.ts'

const OPERATIONS = [
  [/^GET .*v1\/service-info$/, ServiceInfo, 'tesServiceInfo'],
  [/^GET .*\/tasks\/service-info$/, z.object({ name: z.string() })],
  [/^GET .*\/tasks$/, TaskPage, 'tesListTasksResponse'],
  [/^GET /, ShownTask, 'tesTask'],
  [/^POST .*:cancel$/, z.strictObject({}), 'tesCancelTaskResponse'],
  [/^POST /, z.strictObject({ id: z.string() }), 'tesCreateTaskResponse'],
]

/** The specification requires `executors` of every task, and also says that the MINIMAL view has none. */
function publishedSchema(name, isMinimal) {
  const read = (path) => parse(readFileSync(path, 'utf8')).components.schemas
  const { TES_OPENAPI } = process.env
  const schemas = { ...read(TES_OPENAPI), ...read(join(dirname(TES_OPENAPI), 'service-info.yaml')) }
  if (isMinimal) schemas.tesTask.required = ['id', 'state']
  const inlined = (schema) =>
    JSON.parse(JSON.stringify(schema), (_, value) =>
      value?.$ref ? inlined(schemas[value.$ref.split('/').at(-1)]) : value,
    )
  return z.fromJSONSchema(inlined(schemas[name]), { defaultTarget: 'openapi-3.0' })
}

function check(method, { pathname, searchParams }, status, reply) {
  if (status !== 200) return z.strictObject({ msg: z.string(), status_code: z.literal(status) }).parse(reply)
  const [, own, published] = OPERATIONS.find(([pattern]) => pattern.test(`${method} ${pathname}`))
  own.parse(reply)
  if (!process.env.TES_OPENAPI || !published) return
  publishedSchema(published, (searchParams.get('view') ?? 'MINIMAL') === 'MINIMAL').parse(reply)
}

/** `site` is a lab's. `faults` lists the replies that broke a schema. */
export async function startTes(site) {
  const faults = []
  async function relay(request, response) {
    const { method, headers } = request
    const url = new URL(request.url, JSON.parse(readFileSync(site.folder.endpoint, 'utf8')).url)
    const body = method === 'GET' ? undefined : await buffer(request)
    const answer = await fetch(url, { method, body, headers: { authorization: headers.authorization ?? '' } })
    const text = await answer.text()
    try {
      check(method, url, answer.status, JSON.parse(text))
    } catch (error) {
      faults.push(`${method} ${request.url}: ${text}: ${error}`)
    }
    response.writeHead(answer.status, { 'content-type': answer.headers.get('content-type') }).end(text)
  }
  // A request may be under way when the server behind this one stops.
  const server = createServer((request, response) => relay(request, response).catch(() => response.destroy()))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const url = `http://127.0.0.1:${server.address().port}`

  function clientOf(token, authorization = `Bearer ${token}`) {
    async function ask(path, body?) {
      const sent =
        body === undefined ? {} : { method: 'POST', body: typeof body === 'string' ? body : JSON.stringify(body) }
      const answer = await fetch(`${url}/ga4gh/tes/v1/${path}`, { ...sent, headers: { authorization } })
      return answer.json()
    }
    async function create(task) {
      const answer = await ask('tasks', task)
      expect(answer).toEqual({ id: expect.any(String) })
      return answer.id
    }
    const reaches = (id, states) =>
      vi.waitFor(async () => expect((await ask(`tasks/${id}`)).state).toMatch(states), {
        timeout: PATIENCE_MS,
        interval: 200,
      })
    /** Resolves to the task's FULL view. */
    async function ended(id) {
      await reaches(id, /COMPLETE|ERROR|CANCELED/)
      return ask(`tasks/${id}?view=FULL`)
    }
    return { token, ask, create, reaches, ended, run: async (task) => ended(await create(task)) }
  }

  return {
    url,
    faults,
    clientOf,
    owner: clientOf(readFileSync(site.folder.token, 'utf8').trim()),
    addUser: async (name, rights = {}) => clientOf((await site.call('user.add', { name, ...rights })).token),
    stop() {
      server.close()
      server.closeAllConnections()
    },
  }
}

/**
 * An image for engines that need bash, Python or Snakemake. To pack those would take minutes, so it only links to this
 * machine's /usr, which the site of `addPeerWithUsr` shows to its tasks.
 */
export const engineMembers = () => [
  ...busyboxMembers().filter(({ name }) => name !== 'bin/bash'),
  link('bin/bash', '/usr/bin/bash'),
  link('bin/python', '/usr/bin/python3'),
  link('lib', 'usr/lib'),
  link('lib64', 'usr/lib64'),
  folder('usr'),
]

export async function addPeerWithUsr(lab) {
  const peer = await lab.add('peer', { cpus: 8 })
  await peer.node.end()
  const config = parseDocument(readFileSync(peer.folder.config, 'utf8'))
  config.set('isolation', { kind: 'bubblewrap', paths: ['/usr'] })
  writeFileSync(peer.folder.config, String(config))
  await peer.start()
}
