/** What the stand-in has for rent, where, and at what price; and the calls that only describe that. */
import { SHIPPED_TYPES } from '../../node/cloud/ec2/shipped-types.ts'
import { filtered, paged, type Query, type Xml } from './query.ts'

export const REGION = 'us-east-1'
export const SUBNETS = ['a', 'b', 'c'].map((letter) => ({ id: `subnet-0000000${letter}`, zone: REGION + letter }))
export const SPOT_SHARE = 0.4

export function describeSubnets(query: Query, pageSize: number): Record<string, Xml> {
  const found = filtered(query, SUBNETS, ({ id }, name) => ({ 'subnet-id': [id], 'default-for-az': ['true'] })[name])
  const { page, nextToken } = paged(query, found, pageSize)
  const subnetSet = page.map(({ id, zone }) => ({ subnetId: id, availabilityZone: zone, state: 'available' }))
  return { subnetSet, nextToken }
}

export function describeSpotPriceHistory(query: Query, pageSize: number): Record<string, Xml> {
  const named = query.texts('InstanceType')
  const prices = SHIPPED_TYPES.filter(({ name }) => named.length === 0 || named.includes(name)).flatMap((type) =>
    SUBNETS.map(({ zone }) => ({
      instanceType: type.name,
      availabilityZone: zone,
      productDescription: 'Linux/UNIX',
      spotPrice: (type.usdPerHour * SPOT_SHARE).toFixed(6),
      timestamp: new Date().toISOString(),
    })),
  )
  const { page, nextToken } = paged(query, prices, pageSize)
  return { spotPriceHistorySet: page, nextToken }
}

/** Every image exists. Its id says which architecture it is for: `ami-arm…`, or anything else. */
export function describeImages(query: Query): Record<string, Xml> {
  const imagesSet = query.texts('ImageId').map((imageId) => ({
    imageId,
    imageState: 'available',
    architecture: imageId.startsWith('ami-arm') ? 'arm64' : 'x86_64',
    rootDeviceName: '/dev/xvda',
    blockDeviceMapping: [{ deviceName: '/dev/xvda', ebs: { volumeSize: 8 } }],
  }))
  return { imagesSet }
}

/** The Pricing API's GetProducts, which speaks JSON. */
export function getProducts({ Filters = [] }: { Filters?: { Field: string; Value: string }[] }): object {
  const wanted = Filters.find(({ Field }) => Field === 'instanceType')?.Value
  const PriceList = SHIPPED_TYPES.filter(({ name }) => name === (wanted ?? name)).map(({ name, usdPerHour }) =>
    JSON.stringify({
      product: { attributes: { instanceType: name } },
      terms: {
        OnDemand: { term: { priceDimensions: { rate: { unit: 'Hrs', pricePerUnit: { USD: `${usdPerHour}` } } } } },
      },
    }),
  )
  return { FormatVersion: 'aws_v1', PriceList }
}
