/** TES over HTTP: under the specification's path, and under the one that older clients add to a server's address. */
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import type { z } from 'zod'
import { LIMITS } from '../../../protocols/limits.ts'
import { GetQuery, ListQuery, TesTask } from '../../../protocols/tes.ts'
import { formatSize } from '../../../protocols/units.ts'
import { errorMessage, InputError } from '../../base/errors.ts'
import { countValues } from '../../base/json-limits.ts'
import { describeIssues } from '../../documents/issues.ts'
import { AT_FIRST_FAULT } from '../rpc/parameters.ts'
import { readBody } from '../rpc/request-body.ts'
import type { Share } from '../rpc/user-limits.ts'
import type { Call } from '../service/access.ts'
import { NotFoundError } from '../service/errors.ts'
import type { LocationComponents } from './locations.ts'
import { olderServiceInfo, serviceInfo } from './service-info.ts'
import type { TesService } from './tes-service.ts'

const BASES = ['/ga4gh/tes/v1', '/v1']
const ROUTES = 'TES has GET service-info, tasks and tasks/ID, and POST tasks and tasks/ID:cancel'

/** TES leaves an error's body open. This is the one of GA4GH's other services. */
const errorBody = (status: number, message: string): object => ({ msg: message, status_code: status })
const OPTIONS = { config: { takesBasic: true, errorBody } }

/** Drops a byte order mark. */
const utf8 = new TextDecoder('utf-8', { fatal: true })

type OfTask = { Params: { id: string } }

export function addTesRoutes(app: FastifyInstance, site: LocationComponents, tes: TesService): void {
  for (const base of BASES) {
    app.get(`${base}/service-info`, OPTIONS, async (request) =>
      serviceInfo(site, callOf(request).caller.user, `${request.protocol}://${request.host}`),
    )
    app.get(`${base}/tasks/service-info`, OPTIONS, async (request) =>
      olderServiceInfo(site, callOf(request).caller.user),
    )
    for (const path of [`${base}/tasks`, `${base}/tasks/`]) {
      app.get(path, OPTIONS, async (request) => tes.list(parse(ListQuery, request.query), callOf(request)))
      app.post(path, OPTIONS, async (request, reply) =>
        tes.create(parse(TesTask, await readJson(request, reply)), callOf(request)),
      )
    }
    app.get<OfTask>(`${base}/tasks/:id`, OPTIONS, async (request) =>
      tes.get(request.params.id, parse(GetQuery, request.query).view, callOf(request)),
    )
    app.post<OfTask>(`${base}/tasks/:id`, OPTIONS, async (request) => {
      const [, id] = /^(.*):cancel$/.exec(request.params.id) ?? []
      return id === undefined ? nothingHere() : tes.cancel(id, callOf(request))
    })
    app.route({ method: ['GET', 'POST', 'PUT', 'DELETE'], url: `${base}/*`, ...OPTIONS, handler: nothingHere })
  }
}

function nothingHere(): never {
  throw new NotFoundError(`there is nothing here: ${ROUTES}`)
}

const callOf = (request: FastifyRequest): Call => request.getDecorator<Call>('call')

function parse<T>(schema: z.ZodType<T>, given: unknown): T {
  const checked = schema.safeParse(given, AT_FIRST_FAULT)
  if (checked.success) return checked.data
  throw new InputError(describeIssues(checked.error))
}

/** Many clients send null for a field that they leave out. */
async function readJson(request: FastifyRequest, reply: FastifyReply): Promise<unknown> {
  const share = request.getDecorator<Share>('share')
  const body = await readBody(request.raw, reply.raw, LIMITS.requestBytes, (bytes) => share.takeBytes(bytes))
  if (!body) throw new InputError(`the task is larger than ${formatSize(LIMITS.requestBytes)}: give large inputs a url`)
  const values = countValues(body)
  if (typeof values === 'string') throw new InputError(values)
  try {
    return JSON.parse(utf8.decode(body), (_key, value) => value ?? undefined)
  } catch (error) {
    throw new InputError(`the body is not JSON in UTF-8 (${errorMessage(error)}): send a task`)
  }
}
