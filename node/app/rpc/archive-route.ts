/** GET /jobs/JOB/outputs.tar. */
import type { FastifyInstance } from 'fastify'
import { JobId } from '../../../protocols/ids.ts'
import { InputError } from '../../base/errors.ts'
import type { Call } from '../service/access.ts'
import type { JobService } from '../service/job-service.ts'
import { NEVER_SHOWN } from './blob-routes.ts'

export function addArchiveRoute(app: FastifyInstance, jobs: Pick<JobService, 'archive'>): void {
  app.get<{ Params: { jobId: string } }>(
    '/jobs/:jobId/outputs.tar',
    { exposeHeadRoute: false },
    async (request, reply) => {
      const { data: jobId } = JobId.safeParse(request.params.jobId)
      if (!jobId) throw new InputError("after /jobs/ comes a job's id, as `peerbatch jobs` lists them")
      const archive = await jobs.archive({ jobId }, request.getDecorator<Call>('call'))
      const headers = { ...NEVER_SHOWN, 'content-disposition': `attachment; filename="${jobId}.tar"` }
      return reply.type('application/x-tar').headers(headers).send(archive)
    },
  )
}
