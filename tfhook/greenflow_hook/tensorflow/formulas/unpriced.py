"""The ops that have no formula. `*` matches any text. An op in both lists is uncounted."""

# They copy, select, convert, communicate, parse or draw random numbers.
FREE = """
Identity IdentityN RefIdentity Snapshot StopGradient PreventGradient GuaranteeConst DeepCopy Copy CopyHost EnsureShape
Const HostConst ImmutableConst _EagerConst Placeholder PlaceholderV2 PlaceholderWithDefault FakeParam _Arg _Retval
_DeviceArg _DeviceRetval _ListToArray _ArrayToList Empty Fill ZerosLike OnesLike Range LinSpace OneHot Shape ShapeN Size
Rank Reshape ExpandDims Squeeze Transpose ConjugateTranspose BroadcastTo Tile Roll Reverse ReverseV2 ReverseSequence
Concat ConcatV2 ParallelConcat _ParallelConcat* Pack Unpack Split SplitV Slice StridedSlice StridedSliceGrad
StridedSliceAssign ResourceStridedSliceAssign TensorStridedSliceUpdate Pad PadV2 MirrorPad MirrorPadGrad SpaceToBatch
SpaceToBatchND BatchToSpace BatchToSpaceND SpaceToDepth DepthToSpace Gather GatherV2 GatherNd ResourceGather
ResourceGatherNd GetElementAtIndex DynamicPartition DynamicStitch ParallelDynamicStitch ScatterUpdate ScatterNdUpdate
ResourceScatterUpdate ResourceScatterNdUpdate TensorScatterUpdate InplaceUpdate Select SelectV2 RefSelect Where ListDiff
Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2 LowerBound UpperBound Bucketize Bincount DenseBincount
SparseBincount RaggedBincount *CountSparseOutput Diag DiagPart MatrixDiag* MatrixSetDiag* MatrixBandPart
BatchMatrixDiag* BatchMatrixSetDiag BatchMatrixBandPart ExtractImagePatches ExtractVolumePatches ResizeNearestNeighbor
RandomCrop DrawBoundingBoxes* Cast _HostCast Bitcast ToBool Complex Real Imag Conj StochasticCastToInt AsString
StringToNumber StringFormat Fingerprint QuantizeV2 Dequantize Requantize RequantizePerChannel RequantizationRange*
QuantizeDownAndShrinkRange UniformQuantize UniformDequantize UniformRequantize UniformQuantizedAdd
UniformQuantizedClipByValue QuantizedAdd QuantizedBiasAdd QuantizedMul QuantizedRelu* QuantizedConcat* QuantizedReshape
QuantizedMaxPool QuantizedAvgPool Switch RefSwitch _SwitchN Merge RefMerge Enter RefEnter Exit RefExit NextIteration
RefNextIteration Variable VariableV2 VariableShape VarHandleOp _VarHandlesOp VarIsInitializedOp IsVariableInitialized
ReadVariableOp _ReadVariablesOp Assign AssignVariableOp DisableCopyOnRead DestroyResourceOp TemporaryVariable
DestroyTemporaryVariable ResourceCountUpTo MutexV2 MutexLock ConsumeMutexLock GetSessionHandle* GetSessionTensor
CompositeTensorVariant* TensorList* EmptyTensorList TensorArray* TensorMap* EmptyTensorMap StackV2 StackPush* StackPop*
StackCloseV2 Optional* *Queue *QueueV2 Queue* Barrier* Stage StagePeek Unstage MapStage MapPeek MapUnstage* OrderedMap*
Batch Unbatch UnbatchGrad *HashTable* LookupTable* InitializeTable* *Dataset *DatasetV2 *DatasetV3 *DatasetV4 Dataset*
ExperimentalDataset* *Iterator* *SeedGenerator *MemoryCache DummyIterationCounter *StatsAggregator* *ThreadPoolHandle
GetOptions WindowOp SnapshotDatasetReader SnapshotNestedDatasetReader *DatasetVariant DistributedSave ComputeBatchSize
CompressElement UncompressElement Reader* *ReaderV2 Save SaveV2 SaveSlices Restore RestoreV2 RestoreSlice
LoadAndRemapMatrix Parse*Example* ParseTensor SerializeTensor Decode* EncodeProto EncodeWav *Summary *SummaryV2
*SummaryWriter CreateSummary* ImportEvent Print Assert CheckNumerics* Debug* DumpTensor Timestamp Random*
StatelessRandom* StatefulUniform* StatefulStandardNormal* StatefulRandomBinomial *TruncatedNormal
StatelessTruncatedNormalV2 StatelessShuffle Multinomial StatelessMultinomial *CandidateSampler ComputeAccidentalHits
*SampleDistortedBoundingBox* SobolSample NonDeterministicInts RngSkip RngReadAndSkip SparseToDense SparseConcat
SparseSplit SparseSlice SparseSliceGrad SparseReorder SparseAddGrad SparseFillEmptyRows* SerializeSparse
SerializeManySparse DeserializeSparse DeserializeManySparse *SparseToTensorsMap TakeManySparseFromTensorsMap
*ToCSRSparseMatrix CSRSparseMatrix* SparseMatrixNNZ SparseMatrixZeros SparseMatrixTranspose SparseMatrixOrderingAMD
Ragged* CudnnRNNCanonicalToParams* CudnnRNNParamsToCanonical* Send Recv _Send _Recv _HostSend _HostRecv Collective*
Nccl* _Nccl* AllToAll CrossReplicaSum DTensor* Relayout* CopyToMesh* Infeed* Outfeed* Prelinearize* TPUReplicated*
TPUPartitionedInput* TPUPartitionedOutput* _ScopedAllocator* LoadTPUEmbedding* RetrieveTPUEmbedding*
LoadAllTPUEmbeddingParameters RetrieveAllTPUEmbeddingParameters XlaSharding XlaClusterOutput XlaOptimizationBarrier
XlaDynamicSlice XlaDynamicUpdateSlice XlaGather XlaPad XlaBroadcastHelper XlaSetDynamicDimensionSize
XlaRemoveDynamicDimensionSize XlaSpmd* XlaConcatND XlaSplitND AssignVariableXlaConcatND ReadVariableXlaSplitND XlaSend
XlaRecv XlaSendToHost XlaRecvFromHost XlaReducePrecision
RemoteCall
""".split()  # noqa: SIM905

# Their work depends on their data, is hidden from TensorFlow's graph, or exists only after a compiler's rewrite.
UNCOUNTED = """
PyFunc PyFuncStateless EagerPyFunc MlirPassthroughOp Rpc* DeleteRpcFutureResource CTC* EditDistance NonMaxSuppression*
CombinedNonMaxSuppression GenerateBoundingBoxProposals IsotonicRegression Adjust* RGBToHSV HSVToRGB ResizeArea
ScaleAndTranslate* ImageProjectiveTransform* ExtractGlimpse* CropAndResizeGradBoxes Fractional*Pool*
FusedResizeAndPadConv2D AudioSpectrogram AudioMicrofrontend Mfcc HistogramFixedWidth TileGrad MatrixExponential
MatrixLogarithm MatrixSquareRoot CholeskyGrad SelfAdjointEig *FFTND BatchFFT* BatchIFFT* BatchCholesky*
BatchMatrixDeterminant BatchMatrixInverse BatchMatrix*Solve* BatchSelfAdjointEig* BatchSvd
BatchNormWithGlobalNormalization* SparseMatrixAdd SparseMatrix*Mul SparseMatrixSoftmax* SparseMatrixSparseCholesky
*Accumulator* BoostedTrees* IsBoostedTrees* Sdca* KMC2ChainInitialization KmeansPlusPlusInitialization NearestNeighbors
NegTrain KthOrderStatistic MakeUnique TopKUnique TopKWithUnique CalibrationStatisticsSaver CustomAggregator
QuantizedConv2D?* QuantizedDepthwise* QuantizedMatMul?* QuantizedBatchNorm* QuantizedInstanceNorm
QuantizedResizeBilinear UniformQuantizedConvolution* Risc* _Mkl* __Mkl* _Fused* _Quantized* _UnaryOpsComposition _Xla*
_TPU* XlaAllReduce XlaCallModule XlaConv XlaConvV2 XlaCustomCall* XlaDequantize XlaDot XlaDotV2 XlaReduceScatter
XlaSparse* Xla*Sort XlaSelfAdjointEig XlaSvd XlaRngBitGenerator Xla*TPUEmbedding* *EnqueueTPUEmbedding*
SendTPUEmbeddingGradients *TPUEmbeddingActivations TPUExecute* TPUAnnotate* TPUCopyWithDynamicShape TPUDummyInput
TPUReshardVariables *DedupData *CooTensor* GetMinibatch*
""".split()  # noqa: SIM905
