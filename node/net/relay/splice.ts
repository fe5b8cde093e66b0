/** Copies two streams into each other, no faster than the reader takes it, until either ends. */
import type { MessageStream, Stream } from '@libp2p/interface'

const PAUSE_AT_BYTES = 1024 * 1024
/** A paused stream is still sent the rest of its window, which yamux lets grow to 16 MiB. */
export const PAUSED_BYTES = 17 * 1024 * 1024

/** libp2p's sockets have the states of a stream too, though their type hides them. */
export function splice(one: MessageStream, other: MessageStream): void {
  copy(one as Stream, other as Stream)
  copy(other as Stream, one as Stream)
}

function copy(from: Stream, to: Stream): void {
  const abort = (error: Error): void => {
    from.abort(error)
    to.abort(error)
  }
  const finish = (): void => void to.close().catch(abort)
  // Never from within an event: libp2p undoes a pause made during a resume, and strands bytes sent during `idle`.
  const pace = (): void =>
    queueMicrotask(() => {
      const isBehind = to.writeStatus === 'writable' && to.writeBufferLength > PAUSE_AT_BYTES
      if (isBehind && from.readStatus === 'readable') from.pause()
      else if (!isBehind && from.readStatus === 'paused') from.resume()
    })

  if (from.status === 'aborted' || from.status === 'reset') return abort(new Error('one end was lost'))
  from.maxReadBufferLength = PAUSED_BYTES
  from.addEventListener('message', ({ data }) => {
    if (to.writeStatus !== 'writable') return
    try {
      to.send(data)
      pace()
    } catch (cause) {
      abort(new Error('one end was lost', { cause }))
    }
  })
  to.addEventListener('idle', pace)
  to.addEventListener('close', pace)
  from.addEventListener('close', ({ error }) => error && abort(error))
  from.addEventListener('end', finish)
  if (from.readableEnded) finish()
}
