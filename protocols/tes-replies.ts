/** What the node answers to requests of GA4GH TES 1.1. */
import { z } from 'zod'
import { InputFields, TesState, TesTask } from './tes.ts'

const Time = z.iso.datetime()

const ExecutorLog = z.strictObject({
  start_time: Time.optional(),
  end_time: Time.optional(),
  stdout: z.string().optional(),
  stderr: z.string().optional(),
  exit_code: z.int32(),
})
export type ExecutorLog = z.infer<typeof ExecutorLog>

const OutputFileLog = z.strictObject({ url: z.string(), path: z.string(), size_bytes: z.string().regex(/^\d+$/) })
export type OutputFileLog = z.infer<typeof OutputFileLog>

const TaskLog = z.strictObject({
  logs: z.array(ExecutorLog),
  metadata: z.record(z.string(), z.string()).optional(),
  start_time: Time.optional(),
  end_time: Time.optional(),
  outputs: z.array(OutputFileLog),
  system_logs: z.array(z.string()).optional(),
})
export type TaskLog = z.infer<typeof TaskLog>

const MinimalTask = z.strictObject({ id: z.string(), state: TesState })

export const ShownTask = z.union([
  MinimalTask,
  MinimalTask.extend({
    ...TesTask.shape,
    inputs: z.array(InputFields).optional(),
    creation_time: Time,
    logs: z.array(TaskLog),
  }),
])
export type ShownTask = z.infer<typeof ShownTask>

export const TaskPage = z.strictObject({ tasks: z.array(ShownTask), next_page_token: z.string().optional() })
export type TaskPage = z.infer<typeof TaskPage>

export const ServiceInfo = z.strictObject({
  id: z.string(),
  name: z.string(),
  type: z.strictObject({ group: z.literal('org.ga4gh'), artifact: z.literal('tes'), version: z.string() }),
  description: z.string(),
  organization: z.strictObject({ name: z.string(), url: z.url() }),
  version: z.string(),
  storage: z.array(z.string()),
  tesResources_backend_parameters: z.array(z.string()),
})
export type ServiceInfo = z.infer<typeof ServiceInfo>
