// Distributes the training of any config over several GPUs, on one or more nodes.
{
  distributed: {
    // The devices of one node. Each -1 is a process on the CPU.
    cuda_devices: [0, 1],
    num_nodes: 1,
    // The address and port at which the other nodes connect to node 0.
    primary_address: '127.0.0.1',
    primary_port: if self.num_nodes > 1 then 29500,
  },
}
