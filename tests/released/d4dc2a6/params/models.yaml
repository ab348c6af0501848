# Every model at TorchBench's batch sizes, which need a large GPU.
notebook: models
parameters:
  batch_size: 0
  budget: 900
matrix:
  models:
    - alexnet
    - densenet121
    - mnasnet1_0
    - mobilenet_v2
    - mobilenet_v3_large
    - resnet18
    - resnet50
    - resnet152
    - resnext50_32x4d
    - shufflenet_v2_x1_0
    - squeezenet1_1
    - vgg16
    - timm_efficientnet
    - timm_nfnet
    - timm_regnet
    - timm_resnest
    - timm_vision_transformer
    - timm_vision_transformer_large
    - timm_vovnet
    - hf_Albert
    - hf_Bart
    - hf_Bert
    - hf_Bert_large
    - hf_BigBird
    - hf_DistilBert
    - hf_GPT2
    - hf_GPT2_large
    - hf_Longformer
    - hf_Reformer
    - hf_T5
    - hf_T5_base
    - hf_T5_generate
    - hf_T5_large
    - basic_gnn_edgecnn
    - basic_gnn_gcn
    - basic_gnn_gin
    - basic_gnn_sage
    - dcgan
    - pytorch_unet
