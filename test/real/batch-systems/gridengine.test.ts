import { useCluster } from './cluster.ts'
import { keepsTheBatchContract } from './contract.ts'

const cluster = useCluster('gridengine')

keepsTheBatchContract(cluster)
