/** The start of a user's file. It only ever becomes text, or the source of a picture, so none of it can run. */
import type { JSX } from 'preact'
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks'
import type { Result } from '../../../../../protocols/rpc.ts'
import { formatSize } from '../../../../../protocols/units.ts'
import { printable } from '../../../wording/text.ts'
import { useAnswer } from '../asking-once.ts'
import { pictureAddress } from '../files.ts'
import { shortened } from '../format.ts'
import { asShown } from '../log-tail.ts'
import { Awaited, Empty } from '../widgets/panel.tsx'
import { DownloadButton } from './download-button.tsx'

export type OutputFile = Result<'job.files'>['files'][number]
type Content = Result<'blob.preview'>

const LARGEST_PICTURE_BYTES = 20 * 2 ** 20
const CELL_LENGTH = 200
const NUMBER = /^\s*[-+]?[\d.,]+(e[-+]?\d+)?%?\s*$/i

export function savedName({ path }: OutputFile): string {
  return path.slice(path.lastIndexOf('/') + 1)
}

export function Preview({ file, onClose }: { file: OutputFile; onClose(): void }): JSX.Element {
  const { path, sha256, sizeBytes } = file
  const dialog = useRef<HTMLDialogElement>(null)
  const id = useId()
  useLayoutEffect(() => dialog.current?.showModal(), [])
  const answer = useAnswer(
    (session, signal) => session.call('blob.preview', { sha256, name: savedName(file) }, signal),
    sha256,
  )
  const [isAsText, setAsText] = useState(false)
  const { text, table, pictureType, isCut } = answer.data ?? {}
  const other = text && (table ? 'table' : pictureType && 'picture')
  return (
    <dialog ref={dialog} class="preview" aria-labelledby={id} onClose={onClose}>
      <header>
        <h2 id={id}>
          <bdi>{printable(path)}</bdi> <small>{formatSize(sizeBytes)}</small>
        </h2>
        <div class="actions">
          {other && (
            <button type="button" class="plain" onClick={() => setAsText(!isAsText)}>
              Show as {isAsText ? other : 'text'}
            </button>
          )}
          <DownloadButton path={`blobs/${sha256}`} name={savedName(file)}>
            Download
          </DownloadButton>
          <button type="button" autofocus onClick={() => dialog.current?.close()}>
            Close
          </button>
        </div>
      </header>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it. */}
      <section class="content" aria-label="Content" tabIndex={0}>
        {answer.data ? (
          <Shown file={file} {...answer.data} {...(isAsText && { table: null, pictureType: null })} />
        ) : (
          <Awaited live={answer} />
        )}
      </section>
      {isCut && (isAsText || !pictureType) && (
        <footer>This is only the start of the file. Download it for the rest.</footer>
      )}
    </dialog>
  )
}

function Shown({ file, text, table, pictureType }: Content & { file: OutputFile }): JSX.Element {
  if (pictureType && file.sizeBytes > LARGEST_PICTURE_BYTES)
    return <Empty>This picture is too large to show. Download it.</Empty>
  if (pictureType) return <Picture file={file} type={pictureType} />
  if (table) return <Sheet {...table} />
  if (text === null) return <Empty>This is neither text nor a picture. Download it to open it.</Empty>
  return text === '' ? <Empty>This file is empty.</Empty> : <pre>{asShown(text)}</pre>
}

function Picture({ file: { sha256, path }, type }: { file: OutputFile; type: string }): JSX.Element {
  const address = useAnswer((session, signal) => pictureAddress(session, sha256, type, signal), sha256)
  const [isBroken, setBroken] = useState(false)
  if (isBroken) return <Empty>This picture is damaged, or the browser cannot show it.</Empty>
  return address.data ? (
    <img src={address.data} alt={path} onError={() => setBroken(true)} />
  ) : (
    <Awaited live={address} />
  )
}

function Sheet({ title, header, rows }: NonNullable<Content['table']>): JSX.Element {
  const kinds = header.map((_, at) => (rows.every((row) => !row[at] || NUMBER.test(row[at])) ? 'number' : undefined))
  return (
    <table class="sheet">
      {title.length > 0 && <caption>{title.map(printable).join('\n')}</caption>}
      <thead>
        <tr>
          {header.map((name, at) => (
            <th key={at} scope="col" class={kinds[at]}>
              {printable(shortened(name, CELL_LENGTH))}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row, position) => (
          <tr key={position}>
            {row.map((cell, at) => (
              <td key={at} class={kinds[at]}>
                {printable(shortened(cell, CELL_LENGTH))}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  )
}
