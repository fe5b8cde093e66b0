/** Writes a file to a web address by PUT, as a presigned address or a WebDAV server takes it. No redirect is followed. */
import { Readable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { shown } from '../../protocols/addresses.ts'
import { ActionError, errorCode } from '../base/errors.ts'
import { HttpClient } from './http-client.ts'
import type { Upload } from './s3-upload.ts'
import { isPassing } from './source-errors.ts'

/** After each fault that may pass. */
const PAUSES_MS = [250, 1_000, 4_000, 16_000]

export async function putFile(
  url: URL,
  file: Pick<Upload, 'sizeBytes' | 'content'>,
  signal: AbortSignal,
): Promise<void> {
  const http = new HttpClient()
  const headers = { 'content-length': String(file.sizeBytes) }
  /** The answer's status, or else the fault's code. Its message may hold the address. */
  const attempt = async (): Promise<number | string> => {
    try {
      const body = Readable.from(file.content(signal))
      const answer = await http.request(url, { method: 'PUT', headers, body, signal })
      await answer.body.dump()
      return answer.statusCode
    } catch (error) {
      if (error instanceof ActionError || signal.aborted) throw error
      return errorCode(error) ?? 'no valid HTTP'
    }
  }
  try {
    for (let faults = 0; ; faults++) {
      const result = await attempt()
      if (typeof result === 'number' && result < 300) return
      if (faults === PAUSES_MS.length || (typeof result === 'number' && !isPassing(result))) {
        const cause =
          typeof result === 'number'
            ? `the server answered the PUT with HTTP ${result}`
            : `the connection failed (${result})`
        throw new ActionError(`cannot write ${shown(url)}: ${cause}`)
      }
      await sleep(PAUSES_MS[faults], undefined, { signal })
    }
  } finally {
    await http.close()
  }
}
