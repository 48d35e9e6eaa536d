package native

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"os"

	"golang.org/x/crypto/ssh"
)

// readSSHKey reads a private key. The passphrase is used only if the key is encrypted.
func readSSHKey(file, passphrase string) (ssh.AlgorithmSigner, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("ssh_key: %w", err)
	}
	signer, err := ssh.ParsePrivateKey(text)
	if is[*ssh.PassphraseMissingError](err) {
		signer, err = ssh.ParsePrivateKeyWithPassphrase(text, []byte(passphrase))
	}
	if err != nil {
		return nil, fmt.Errorf("ssh_key %s, with the password as its passphrase: %w", file, err)
	}
	key, ok := signer.(ssh.AlgorithmSigner)
	if !ok {
		return nil, fmt.Errorf("ssh_key %s is of a kind that cannot sign", file)
	}
	return key, nil
}

// signSSH returns a signature in OpenSSH's SSHSIG format, as `ssh-keygen -Y sign` makes it.
func signSSH(key ssh.AlgorithmSigner, message []byte) (string, error) {
	const magic, namespace, hashName = "SSHSIG", "clickhouse", "sha256"
	algorithm := key.PublicKey().Type()
	if algorithm == ssh.KeyAlgoRSA {
		algorithm = ssh.KeyAlgoRSASHA512 // the format bars SHA-1
	}
	hash := sha256.Sum256(message)
	signed := ssh.Marshal(struct{ Namespace, Reserved, HashName, Hash string }{namespace, "", hashName, string(hash[:])})
	signature, err := key.SignWithAlgorithm(rand.Reader, append([]byte(magic), signed...), algorithm)
	if err != nil {
		return "", err
	}
	blob := ssh.Marshal(struct {
		Version                                             uint32
		PublicKey, Namespace, Reserved, HashName, Signature string
	}{1, string(key.PublicKey().Marshal()), namespace, "", hashName, string(ssh.Marshal(signature))})
	return string(pem.EncodeToMemory(&pem.Block{Type: "SSH SIGNATURE", Bytes: append([]byte(magic), blob...)})), nil
}
