/** What the node and its libraries need, and Node 20 lacks or gets wrong. */

if (typeof Promise.withResolvers !== 'function') {
  Promise.withResolvers = <T>(): PromiseWithResolvers<T> => {
    let resolve!: PromiseWithResolvers<T>['resolve']
    let reject!: PromiseWithResolvers<T>['reject']
    const promise = new Promise<T>((onValue, onError) => {
      resolve = onValue
      reject = onError
    })
    return { promise, resolve, reject }
  }
}

// Some releases take Windows-1252 for Latin-1, and so lose € and curly quotes, unless they decode it as a stream.
if (new TextDecoder('windows-1252').decode(Uint8Array.of(0x80)) !== '€') {
  globalThis.TextDecoder = class extends TextDecoder {
    override decode(...[bytes, options]: Parameters<InstanceType<typeof TextDecoder>['decode']>): string {
      return super.decode(bytes, this.encoding === 'windows-1252' ? { stream: true } : options)
    }
  }
}
