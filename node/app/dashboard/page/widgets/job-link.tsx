import type { JSX } from 'preact'
import { linkTo } from '../address.ts'

export function JobLink({ jobId }: { jobId: string }): JSX.Element {
  return (
    <a class="id" href={linkTo(['jobs', jobId])}>
      {jobId}
    </a>
  )
}
