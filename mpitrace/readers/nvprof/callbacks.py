"""Names the common CUDA calls by CUPTI's callback ids, which is all that nvprof stores of them.

The ids are part of CUPTI's ABI, so they never change. A call has one for each of its versions.
"""

_RUNTIME = """
3:GetDeviceCount 4:GetDeviceProperties 8:ConfigureCall 9:SetupArgument 10:GetLastError
11:PeekAtLastError 13:Launch 14:FuncSetCacheConfig 16:SetDevice 17:GetDevice 19:SetDeviceFlags
20:Malloc 21:MallocPitch 22:Free 25:MallocHost 26:FreeHost 27:HostAlloc 28:HostGetDevicePointer
29:HostGetFlags 30:MemGetInfo 31:Memcpy 32:Memcpy2D 39:MemcpyToSymbol 40:MemcpyFromSymbol
41:MemcpyAsync 44:Memcpy2DAsync 47:MemcpyToSymbolAsync 48:MemcpyFromSymbolAsync 49:Memset
50:Memset2D 51:MemsetAsync 52:Memset2DAsync 53:GetSymbolAddress 54:GetSymbolSize 55:BindTexture
56:BindTexture2D 58:UnbindTexture 123:ThreadExit 126:ThreadSynchronize 129:StreamCreate
130:StreamDestroy 131:StreamSynchronize 132:StreamQuery 133:EventCreate 134:EventCreateWithFlags
135:EventRecord 136:EventDestroy 137:EventSynchronize 138:EventQuery 139:EventElapsedTime
140:Malloc3D 142:Memset3D 143:Memset3DAsync 144:Memcpy3D 145:Memcpy3DAsync 147:StreamWaitEvent
152:HostRegister 153:HostUnregister 154:DeviceCanAccessPeer 155:DeviceEnablePeerAccess
156:DeviceDisablePeerAccess 160:MemcpyPeer 161:MemcpyPeerAsync 162:Memcpy3DPeer
163:Memcpy3DPeerAsync 164:DeviceReset 165:DeviceSynchronize 166:DeviceGetLimit
167:DeviceSetLimit 168:DeviceGetCacheConfig 169:DeviceSetCacheConfig 170:ProfilerInitialize
171:ProfilerStart 172:ProfilerStop 173:DeviceGetByPCIBusId 174:DeviceGetPCIBusId
176:IpcGetEventHandle 177:IpcOpenEventHandle 178:IpcGetMemHandle 179:IpcOpenMemHandle
180:IpcCloseMemHandle 182:FuncSetSharedMemConfig 183:DeviceGetSharedMemConfig
184:DeviceSetSharedMemConfig 197:StreamAddCallback 198:StreamCreateWithFlags
200:DeviceGetAttribute 201:StreamDestroy 202:StreamCreateWithPriority 203:StreamGetPriority
204:StreamGetFlags 205:DeviceGetStreamPriorityRange 206:MallocManaged 211:LaunchKernel
212:GetDeviceFlags 213:Launch 214:LaunchKernel 215:Memcpy 216:Memcpy2D 223:MemcpyToSymbol
224:MemcpyFromSymbol 225:MemcpyAsync 228:Memcpy2DAsync 231:MemcpyToSymbolAsync
232:MemcpyFromSymbolAsync 233:Memset 234:Memset2D 235:MemsetAsync 236:Memset2DAsync
237:StreamGetPriority 238:StreamGetFlags 239:StreamSynchronize 240:StreamQuery 242:EventRecord
243:Memset3D 244:Memset3DAsync 245:Memcpy3D 246:Memcpy3DAsync 247:StreamWaitEvent
248:StreamAddCallback 249:Memcpy3DPeer 250:Memcpy3DPeerAsync 252:MemPrefetchAsync
253:MemPrefetchAsync 254:MemAdvise 255:DeviceGetP2PAttribute 266:MemRangeGetAttribute
269:LaunchCooperativeKernel 270:LaunchCooperativeKernel 271:EventCreateFromEGLSync
272:LaunchCooperativeKernelMultiDevice 273:FuncSetAttribute 284:LaunchHostFunc
285:LaunchHostFunc 310:GraphInstantiate 311:GraphLaunch 312:GraphLaunch 317:StreamIsCapturing
318:StreamIsCapturing 330:StreamSetFlags 331:StreamSetFlags 343:StreamGetAttribute
344:StreamGetAttribute 345:StreamSetAttribute 346:StreamSetAttribute
347:DeviceGetTexture1DLinearMaxWidth 370:EventRecordWithFlags 371:EventRecordWithFlags
373:MallocAsync 374:MallocAsync 375:FreeAsync 376:FreeAsync 405:DeviceFlushGPUDirectRDMAWrites
423:DeviceGraphMemTrim 424:DeviceGetGraphMemAttribute 425:DeviceSetGraphMemAttribute
430:LaunchKernelExC 431:LaunchKernelExC 440:GetDeviceProperties 441:StreamGetId 442:StreamGetId
443:GraphInstantiate 448:MemAdvise 449:MemPrefetchAsync 450:MemPrefetchAsync 451:FuncGetName
"""

_DRIVER = """
1:Init 2:DriverGetVersion 3:DeviceGet 4:DeviceGetCount 5:DeviceGetName 6:DeviceComputeCapability
7:DeviceTotalMem 8:DeviceGetProperties 9:DeviceGetAttribute 10:CtxCreate 11:CtxDestroy
14:CtxPushCurrent 15:CtxPopCurrent 16:CtxGetDevice 17:CtxSynchronize 18:ModuleLoad
19:ModuleLoadData 20:ModuleLoadDataEx 21:ModuleLoadFatBinary 22:ModuleUnload
23:ModuleGetFunction 24:ModuleGetGlobal 29:MemAlloc 31:MemAllocPitch 33:MemFree 37:MemAllocHost
38:MemFreeHost 39:MemHostAlloc 43:MemcpyHtoD 45:MemcpyDtoH 47:MemcpyDtoD 49:MemcpyDtoA
51:MemcpyAtoD 53:MemcpyHtoA 54:MemcpyAtoH 55:MemcpyAtoA 56:Memcpy2D 57:Memcpy2DUnaligned
58:Memcpy3D 60:MemcpyHtoDAsync 62:MemcpyDtoHAsync 64:MemcpyDtoDAsync 66:MemcpyHtoAAsync
67:MemcpyAtoHAsync 68:Memcpy2DAsync 69:Memcpy3DAsync 71:MemsetD8 73:MemsetD16 75:MemsetD32
77:MemsetD2D8 79:MemsetD2D16 81:MemsetD2D32 115:Launch 116:LaunchGrid 117:LaunchGridAsync
118:EventCreate 119:EventRecord 120:EventQuery 121:EventSynchronize 122:EventDestroy
123:EventElapsedTime 124:StreamCreate 125:StreamQuery 126:StreamSynchronize 127:StreamDestroy
216:MemsetD8Async 218:MemsetD16Async 220:MemsetD32Async 222:MemsetD2D8Async 224:MemsetD2D16Async
226:MemsetD2D32Async 235:CtxCreate 241:ModuleGetGlobal 243:MemAlloc 244:MemAllocPitch
245:MemFree 248:Memcpy 249:MemsetD8 250:MemsetD16 251:MemsetD32 252:MemsetD2D8 253:MemsetD2D16
254:MemsetD2D32 259:DeviceTotalMem 271:MemHostAlloc 276:MemcpyHtoD 277:MemcpyHtoDAsync
278:MemcpyDtoH 279:MemcpyDtoHAsync 280:MemcpyDtoD 281:MemcpyDtoDAsync 282:MemcpyAtoH
283:MemcpyAtoHAsync 284:MemcpyAtoD 285:MemcpyDtoA 286:MemcpyAtoA 287:Memcpy2D
288:Memcpy2DUnaligned 289:Memcpy2DAsync 290:Memcpy3D 291:Memcpy3DAsync 292:MemcpyHtoA
293:MemcpyHtoAAsync 294:MemAllocHost 295:StreamWaitEvent 301:MemHostRegister 303:CtxSetCurrent
304:CtxGetCurrent 305:Memcpy 306:MemcpyAsync 307:LaunchKernel 318:MemcpyPeer 319:MemcpyPeerAsync
320:Memcpy3DPeer 321:Memcpy3DPeerAsync 322:CtxDestroy 323:CtxPushCurrent 324:CtxPopCurrent
325:EventDestroy 326:StreamDestroy 331:DeviceGetByPCIBusId 332:DeviceGetPCIBusId 362:LinkCreate
363:LinkAddData 364:LinkAddFile 365:LinkComplete 366:LinkDestroy 367:StreamCreateWithPriority
371:MemAllocManaged 379:MemHostRegister 381:LinkCreate 382:LinkAddData 383:LinkAddFile
386:DevicePrimaryCtxRetain 387:DevicePrimaryCtxRelease 388:DevicePrimaryCtxSetFlags
389:DevicePrimaryCtxReset 392:DevicePrimaryCtxGetState 397:MemcpyHtoD 398:MemcpyDtoH
399:MemcpyDtoD 400:MemcpyDtoA 401:MemcpyAtoD 402:MemcpyHtoA 403:MemcpyAtoH 404:MemcpyAtoA
405:Memcpy2D 406:Memcpy2DUnaligned 407:Memcpy3D 408:Memcpy 409:MemcpyPeer 410:Memcpy3DPeer
411:MemsetD8 412:MemsetD16 413:MemsetD32 414:MemsetD2D8 415:MemsetD2D16 416:MemsetD2D32
418:MemcpyAsync 419:MemcpyHtoAAsync 420:MemcpyAtoHAsync 421:MemcpyHtoDAsync 422:MemcpyDtoHAsync
423:MemcpyDtoDAsync 424:Memcpy2DAsync 425:Memcpy3DAsync 426:MemcpyPeerAsync
427:Memcpy3DPeerAsync 428:MemsetD8Async 429:MemsetD16Async 430:MemsetD32Async
431:MemsetD2D8Async 432:MemsetD2D16Async 433:MemsetD2D32Async 436:StreamWaitEvent
439:StreamQuery 440:StreamSynchronize 441:EventRecord 442:LaunchKernel 454:DeviceGetP2PAttribute
467:MemPrefetchAsync 468:MemPrefetchAsync 469:EventCreateFromNVNSync 477:LaunchCooperativeKernel
478:LaunchCooperativeKernel 479:EventCreateFromEGLSync 480:LaunchCooperativeKernelMultiDevice
482:DeviceGetUuid 514:GraphLaunch 515:GraphLaunch 527:LaunchHostFunc 528:LaunchHostFunc
532:DeviceGetLuid 544:DevicePrimaryCtxRelease 545:DevicePrimaryCtxReset
546:DevicePrimaryCtxSetFlags 579:DeviceGetTexture1DLinearMaxWidth 587:EventRecordWithFlags
588:EventRecordWithFlags 598:MemAllocAsync 599:MemAllocAsync 600:MemFreeAsync 601:MemFreeAsync
641:DeviceGetGraphMemAttribute 644:DeviceGetExecAffinitySupport 645:CtxCreate 647:DeviceGetUuid
652:LaunchKernelEx 653:LaunchKernelEx
"""


def _names(prefix: str, table: str) -> dict[int, str]:
    pairs = (entry.split(":") for entry in table.split())
    return {int(callback): prefix + name for callback, name in pairs}


RUNTIME_CALLS, DRIVER_CALLS = _names("cuda", _RUNTIME), _names("cu", _DRIVER)
