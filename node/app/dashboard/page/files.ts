/** Files on their way to and from the node. The browser streams them, so that their size does not matter to the page. */
import type { Blob } from '../../../../protocols/files.ts'
import { RpcError } from '../../../../protocols/rpc-errors.ts'
import type { Session } from './session.ts'

/** Throws as `Session.call` does. */
async function answerTo(request: Promise<Response>): Promise<Response> {
  const response = await request
  if (response.ok) return response
  const { error } = await response.json()
  throw new RpcError(error.code, error.message)
}

export async function upload(session: Session, file: File, signal?: AbortSignal): Promise<Blob> {
  return (await answerTo(session.request('blobs', { method: 'POST', body: file, signal }))).json()
}

/** Has the browser save what is at `path`. Its link holds a ticket for that one download, and not the token. */
export async function download(session: Session, path: string, name: string): Promise<void> {
  const { url } = await (await answerTo(session.request(`tickets/${path}`, { method: 'POST' }))).json()
  Object.assign(document.createElement('a'), { href: url, download: name }).click()
}

/** A `data:` address has no origin. An SVG that someone opens from a `blob:` one would have the page's. */
export async function pictureAddress(
  session: Session,
  sha256: string,
  type: string,
  signal: AbortSignal,
): Promise<string> {
  const content = await (await answerTo(session.request(`blobs/${sha256}`, { signal }))).blob()
  const reader = new FileReader()
  return new Promise((resolve, reject) => {
    reader.onload = () => resolve(String(reader.result))
    reader.onerror = () => reject(reader.error)
    reader.readAsDataURL(content.slice(0, content.size, type))
  })
}
