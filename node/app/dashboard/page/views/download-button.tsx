import type { ComponentChildren, JSX } from 'preact'
import { useState } from 'preact/hooks'
import { download } from '../files.ts'
import { describeFailure, useSession } from '../session.ts'
import { Prose } from '../widgets/panel.tsx'

interface Props {
  /** At the node. */
  path: string
  /** On the user's disk. */
  name: string
  look?: 'primary' | 'plain'
  label?: string
  children: ComponentChildren
}

export function DownloadButton({ path, name, look, label, children }: Props): JSX.Element {
  const session = useSession()
  const [failure, setFailure] = useState<string>()
  const save = (): void => {
    setFailure(undefined)
    download(session, path, name).catch((error) => setFailure(describeFailure(error)))
  }
  return (
    <>
      <button type="button" class={look} aria-label={label} onClick={save}>
        {children}
      </button>
      {failure && (
        <small class="bad" role="alert">
          <Prose text={failure} />
        </small>
      )}
    </>
  )
}
