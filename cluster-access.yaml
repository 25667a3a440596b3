# The roles that cluster.yaml names. Ray's default gives workers no role, and the head every bucket of the account.
#   aws cloudformation deploy --stack-name medsweep --template-file cluster-access.yaml \
#     --capabilities CAPABILITY_NAMED_IAM --parameter-overrides Bucket=YOUR-BUCKET
AWSTemplateFormatVersion: "2010-09-09"
Description: Lets a medsweep cluster use one bucket, and its head start and end workers.

Parameters:
  Bucket: {Type: String}
  KeyArn: {Type: String, Default: "", Description: "The bucket's KMS key, if it has one of its own."}
  ClusterName: {Type: String, Default: medsweep, Description: The cluster_name in cluster.yaml.}

Conditions:
  HasKey: {Fn::Not: [{Fn::Equals: [{Ref: KeyArn}, ""]}]}

Resources:
  BucketAccess:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket, s3:GetBucketLocation]
            Resource: {Fn::Sub: "arn:aws:s3:::${Bucket}"}
          - Effect: Allow
            Action: [s3:GetObject]
            Resource: {Fn::Sub: "arn:aws:s3:::${Bucket}/*"}
          - Effect: Allow
            Action: [s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: {Fn::Sub: "arn:aws:s3:::${Bucket}/runs/*"}

  KeyAccess:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasKey
    Properties:
      Roles: [{Ref: WorkerRole}, {Ref: HeadRole}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: [kms:Decrypt, kms:GenerateDataKey], Resource: {Ref: KeyArn}}]

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [{Ref: BucketAccess}]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [{Ref: BucketAccess}]
      Policies:
        - PolicyName: autoscaling
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["ec2:Describe*", ssm:GetParameters]
                Resource: "*"
              # A launch also uses an image, a subnet and so on, which have no tag of ours.
              - Effect: Allow
                Action: [ec2:RunInstances]
                NotResource: "arn:aws:ec2:*:*:instance/*"
              - Effect: Allow
                Action: [ec2:RunInstances]
                Resource: "arn:aws:ec2:*:*:instance/*"
                Condition: {StringEquals: {"aws:RequestTag/ray-cluster-name": {Ref: ClusterName}}}
              - Effect: Allow
                Action: [ec2:CreateTags]
                Resource: "*"
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              - Effect: Allow
                Action: [ec2:CreateTags, ec2:TerminateInstances]
                Resource: "*"
                Condition: {StringEquals: {"aws:ResourceTag/ray-cluster-name": {Ref: ClusterName}}}
              - Effect: Allow
                Action: [iam:PassRole]
                Resource: {Fn::GetAtt: [WorkerRole, Arn]}
              - Effect: Allow
                Action: [iam:CreateServiceLinkedRole]
                Resource: "*"
                Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: medsweep-worker, Roles: [{Ref: WorkerRole}]}

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: medsweep-head, Roles: [{Ref: HeadRole}]}
