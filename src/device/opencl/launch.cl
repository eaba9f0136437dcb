// What all the opencl device's kernels share.

#define GROUP 128  // work items of every launch, and slots of a group
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
